#include "data/data_files.hpp"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <sstream>
#include <string_view>

#include "base/fail.hpp"
#include "data/lmdb_file.hpp"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kMaxListBytes = std::size_t{256} << 20U;
constexpr std::size_t kMaxPathBytes = 4096;
constexpr std::size_t kMaxNameBytes = 255;

bool has_hdf5_signature(std::string_view bytes) {
  // A user block, as in MATLAB's files, moves the signature to a power of two.
  for (std::size_t at = 0; at < bytes.size(); at = std::max<std::size_t>(512, at * 2)) {
    if (bytes.substr(at).starts_with("\x89HDF\r\n\x1a\n")) return true;
  }
  return false;
}

/// Nothing for text, which may be a list.
std::optional<DataFormat> format_of(const std::string& path) {
  if (storage::is_folder(path)) {
    if (storage::exists(storage::join(path, "data.mdb"))) return DataFormat::lmdb;
    if (storage::exists(storage::join(path, "CURRENT"))) refuse("{}: LevelDB is not supported; use LMDB", path);
    refuse("{}: this folder holds no data.mdb, so it is no LMDB; for HDF5 files give a glob such as '{}'", path,
           storage::join(path, "*.h5"));
  }
  const storage::MappedFile file(path);
  const auto bytes = file.bytes();
  if (bytes.empty()) refuse("{}: the file is empty", path);
  if (LmdbFile::has_signature(bytes)) return DataFormat::lmdb;
  if (has_hdf5_signature(bytes)) return DataFormat::hdf5;
  if (bytes.starts_with("\x1f\x8b") || bytes.starts_with("\0\0\x08"sv)) {
    refuse("{}: is gzip or IDX, not LMDB or HDF5; for IDX, run `windlass convert IMAGES --labels LABELS`", path);
  }
  if (bytes.substr(0, 4096).find('\0') != std::string_view::npos) {
    refuse("{}: is not LMDB, HDF5, or a list of such files in UTF-8 text", path);
  }
  return std::nullopt;
}

/// Caffe looks for a listed name in the working folder. Failing that, we look beside the list.
std::optional<std::string> find_listed(const std::string& list, const std::string& name) {
  const auto path = storage::local_path(name);
  const auto too_long = [](const std::filesystem::path& part) { return part.native().size() > kMaxNameBytes; };
  if (name.size() >= kMaxPathBytes || std::ranges::any_of(path, too_long)) return std::nullopt;
  for (const auto& candidate : {path, std::filesystem::path(list).parent_path() / path}) {
    if (storage::exists(candidate.native())) return candidate;
  }
  return std::nullopt;
}

std::vector<std::string> read_list(const std::string& list) {
  constexpr auto kByteOrderMark = "\xef\xbb\xbf"sv;
  constexpr auto kBlanks = " \t\r\v\f";
  const auto text = storage::read_file(list, kMaxListBytes);
  std::istringstream lines(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  std::vector<std::string> paths;
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    line.erase(line.find_last_not_of(kBlanks) + 1);
    line.erase(0, line.find_first_not_of(kBlanks));
    if (line.empty() || line.starts_with('#')) continue;
    // A line is one name, spaces and all, if there is such a file. Otherwise it is several, as in Caffe.
    if (const auto whole = find_listed(list, line)) {
      paths.push_back(*whole);
      continue;
    }
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      const auto path = find_listed(list, word);
      if (!path) {
        refuse("{}:{}: read as a list of data files, but {:?} is neither in the working folder nor beside the list",
               list, number, (word == line || !line.starts_with(word) ? word : line).substr(0, kMaxNameBytes));
      }
      paths.push_back(*path);
    }
  }
  if (paths.empty()) refuse("{}: the list names no files", list);
  return paths;
}

void add(DataFiles& files, const std::string& path, DataFormat format) {
  if (!files.paths.empty() && format != files.format) {
    refuse("{} and {}: LMDB and HDF5 files cannot form one data set", files.paths.front(), path);
  }
  files.format = format;
  files.paths.push_back(path);
}

}  // namespace

std::vector<std::string> expand_location(const std::string& location) {
  auto paths = storage::glob(location);
  if (paths.empty()) refuse("{}: no such file or folder", location);
  return paths;
}

DataFiles find_data_files(const std::vector<std::string>& locations) {
  if (locations.empty()) refuse("no data set is given");
  DataFiles files;
  for (const auto& location : locations) {
    for (const auto& path : expand_location(location)) {
      if (const auto format = format_of(path)) {
        add(files, path, *format);
        continue;
      }
      for (const auto& listed : read_list(path)) {
        const auto format = format_of(listed);
        if (!format) refuse("{}: lists {}, which is not LMDB or HDF5", path, listed);
        add(files, listed, *format);
      }
    }
  }
  return files;
}

std::string name_of(const std::vector<std::string>& paths) {
  return paths.size() == 1 ? paths.front() : fmt::format("{} and {} more", paths.front(), paths.size() - 1);
}

}  // namespace windlass
