#include "data/writers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "storage/storage.hpp"

namespace windlass {

std::string extension_of(const std::string& location) {
  std::string extension = std::filesystem::path(storage::file_name(location)).extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return extension;
}

bool has_hdf5_extension(const std::string& location) {
  const auto extension = extension_of(location);
  return extension == ".h5" || extension == ".hdf5" || extension == ".hdf";
}

}  // namespace windlass
