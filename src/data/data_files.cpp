#include "data/data_files.hpp"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <sstream>
#include <string_view>

#include "base/fail.hpp"
#include "data/images/image_list.hpp"
#include "data/list_text.hpp"
#include "data/lmdb_file.hpp"
#include "storage/local_file.hpp"
#include "storage/staging.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kQuotedBytes = 255;

bool has_hdf5_signature(std::string_view bytes) {
  // A user block, as in MATLAB's files, moves the signature to a power of two.
  for (std::size_t at = 0; at < bytes.size(); at = std::max<std::size_t>(512, at * 2)) {
    if (bytes.substr(at).starts_with("\x89HDF\r\n\x1a\n")) return true;
  }
  return false;
}

/// Nothing for text that may be a list of data files.
std::optional<DataFormat> format_of(const std::string& path) {
  if (storage::is_folder(path)) {
    if (storage::exists(storage::join(path, "data.mdb"))) return DataFormat::lmdb;
    if (storage::exists(storage::join(path, "CURRENT")))
      refuse("{}: LevelDB is not supported; copy its keys and values into an LMDB", path);
    return DataFormat::images;
  }
  if (images::has_image_extension(path)) return DataFormat::images;
  const storage::MappedFile file(path);
  const auto bytes = file.bytes();
  if (bytes.empty()) refuse("{}: the file is empty", path);
  if (LmdbFile::has_signature(bytes)) return DataFormat::lmdb;
  if (has_hdf5_signature(bytes)) return DataFormat::hdf5;
  if (bytes.starts_with("\x1f\x8b") || bytes.starts_with("\0\0\x08"sv)) {
    refuse("{}: is gzip or IDX, not LMDB or HDF5; for IDX, run `windlass convert IMAGES --labels LABELS`", path);
  }
  if (bytes.substr(0, 4096).find('\0') != std::string_view::npos) {
    refuse("{}: is not LMDB, HDF5, or a list of such files or of images in UTF-8 text", path);
  }
  if (images::is_image_list(bytes)) return DataFormat::images;
  return std::nullopt;
}

/// Caffe looks for a listed name in the working folder. Failing that, we look beside the list.
std::optional<std::string> find_listed(const std::string& list, const std::string& name) {
  if (storage::is_remote(name)) return storage::exists(name) ? std::optional(name) : std::nullopt;
  const auto path = storage::local_path(name);
  if (!could_be_path(name)) return std::nullopt;
  if (storage::exists(path.native())) return path.native();
  const auto folder = storage::parent(list);
  auto beside = folder.empty() || path.is_absolute() ? path.native() : storage::join(folder, path.native());
  if (storage::exists(beside)) return beside;
  return std::nullopt;
}

std::vector<std::string> read_list(const std::string& list) {
  const auto text = storage::read_file(list, kMaxListBytes);
  std::vector<std::string> paths;
  for (ListLines lines(text); lines.next();) {
    const std::string line(lines.line());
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
               list, lines.number(), (word == line || !line.starts_with(word) ? word : line).substr(0, kQuotedBytes));
      }
      paths.push_back(*path);
    }
  }
  if (paths.empty()) refuse("{}: the list names no files", list);
  return paths;
}

void add(DataFiles& files, const std::string& path, DataFormat format) {
  if (!files.paths.empty() && format != files.format) {
    refuse("{} and {}: LMDB, HDF5 and image files cannot form one data set", files.paths.front(), path);
  }
  files.format = format;
  files.paths.push_back(path);
}

/// Looks at the first file only: opening the others will show whether they are HDF5 too.
bool are_remote_hdf5_files(const std::vector<std::string>& locations) {
  const auto may_be_named = [](const auto& location) {
    return storage::is_remote(location) && storage::public_name(location) == location;
  };
  if (locations.size() < 2 || !std::ranges::all_of(locations, may_be_named) || !storage::file_info(locations.front()))
    return false;
  const auto file = storage::open_remote(locations.front());
  std::string start(std::min<std::int64_t>(file.size, 8192), '\0');
  file.read(0, start);
  return has_hdf5_signature(start);
}

/// `list` names `locations`, unless it is empty. Then they may be lists themselves.
void add_all(DataFiles& files, const std::vector<std::string>& locations, const std::string& list, Fetch fetch) {
  if (fetch == Fetch::on_demand && are_remote_hdf5_files(locations)) {
    for (const auto& location : locations) add(files, location, DataFormat::hdf5);
    return;
  }
  const auto paths = storage::fetch_all(locations);
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const auto format = format_of(paths[i]);
    if (format && format != DataFormat::images) {
      add(files, paths[i], *format);
    } else if (format && list.empty()) {
      add(files, storage::is_folder(paths[i]) ? paths[i] : locations[i], *format);  // a list's names are relative to it
    } else if (list.empty()) {
      add_all(files, read_list(locations[i]), locations[i], fetch);
    } else {
      refuse("{}: lists {}, which is not LMDB or HDF5", storage::public_name(list), storage::public_name(locations[i]));
    }
  }
}

}  // namespace

std::vector<std::string> expand_location(const std::string& location) {
  auto paths = storage::glob(location);
  if (paths.empty()) refuse("{}: no such file or folder", storage::public_name(location));
  return paths;
}

DataFiles find_data_files(const std::vector<std::string>& locations, Fetch fetch) {
  if (locations.empty()) refuse("no data set is given");
  DataFiles files;
  std::vector<std::string> expanded;
  for (const auto& location : locations) std::ranges::move(expand_location(location), std::back_inserter(expanded));
  add_all(files, expanded, "", fetch);
  return files;
}

std::string name_of(const std::vector<std::string>& paths) {
  return paths.size() == 1 ? paths.front() : fmt::format("{} and {} more", paths.front(), paths.size() - 1);
}

}  // namespace windlass
