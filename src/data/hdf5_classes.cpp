#include "data/hdf5_classes.hpp"

#include <set>

#include "data/hdf5_calls.hpp"
#include "data/writers.hpp"
#include "storage/storage.hpp"

namespace windlass {

std::vector<std::string> hdf5_class_names(const std::string& location) {
  using hdf5::Handle;
  constexpr hssize_t kMostClasses = 1 << 24;
  if (!has_hdf5_extension(location) || !storage::file_info(location)) return {};
  const auto path = storage::fetch(location);
  const auto lock = hdf5::lock();
  const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, *hdf5::unlocked_access()));
  if (H5Lexists(*file, "id", H5P_DEFAULT) <= 0) return {};
  const Handle classes(H5Dopen2(*file, "classes", H5P_DEFAULT));
  const Handle type(H5Dget_type(*classes));
  const Handle space(H5Dget_space(*classes));
  const hssize_t count = H5Sget_simple_extent_npoints(*space);
  if (H5Tis_variable_str(*type) <= 0 || count < 1 || count > kMostClasses) return {};
  std::vector<char*> texts(count);
  if (H5Dread(*classes, *type, H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<void*>(texts.data())) < 0) return {};
  std::vector<std::string> names;
  names.reserve(count);
  for (const char* text : texts) names.emplace_back(text == nullptr ? "" : text);
  H5Treclaim(*type, *space, H5P_DEFAULT, static_cast<void*>(texts.data()));
  // A user's file may have a name for each sample there.
  if (std::set(names.begin(), names.end()).size() < names.size()) return {};
  return names;
}

}  // namespace windlass
