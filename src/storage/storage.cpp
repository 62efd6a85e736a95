#include "storage/storage.hpp"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "base/fail.hpp"
#include "storage/local_file.hpp"

namespace windlass::storage {
namespace {

namespace fs = std::filesystem;

/// What precedes ":/" in a URL; empty for a path, which may hold colons too.
std::string_view scheme_of(std::string_view location) {
  const auto end = location.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-.");
  return end != std::string_view::npos && location.substr(end).starts_with(":/") ? location.substr(0, end) : "";
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char code = 0;
    const bool escaped =
        text.size() >= 3 && text[0] == '%' && std::from_chars(&text[1], &text[2] + 1, code, 16).ptr == &text[2] + 1;
    decoded += escaped ? static_cast<char>(code) : text[0];
    text.remove_prefix(escaped ? 3 : 1);
  }
  return decoded;
}

fs::file_status status_of(const fs::path& path) {
  std::error_code error;
  const auto status = fs::status(path, error);
  if (!fs::status_known(status)) fail_on(path, "open", error.value());
  return status;
}

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

void create_folders(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_on(path, "create the folder", error.value());
}

void refuse_if_taken(const fs::path& path) {
  if (fs::exists(status_of(path))) refuse("{}: already exists, and is never overwritten", path.string());
}

fs::path named(std::string_view location) {
  const auto path = local_path(location);
  return path.has_filename() ? path : path.parent_path();
}

void sync(const fs::path& path) { LocalFile(path, O_RDONLY).sync(); }

}  // namespace

fs::path local_path(std::string_view location) {
  if (location.empty()) refuse("a path is empty");
  if (!location.starts_with("file:")) {
    const auto scheme = scheme_of(location);
    if (!scheme.empty()) refuse("{}: '{}:' locations are not supported; give a local path", location, scheme);
    return location;
  }
  auto path = location.substr(location.find(':') + 1);
  if (path.starts_with("//")) {
    const auto host = path.substr(2, path.find('/', 2) - 2);
    if (!host.empty() && host != "localhost") refuse("{}: names the host '{}'; write file:///PATH", location, host);
    path.remove_prefix(2 + host.size());
  }
  if (path.empty()) refuse("{}: names no file", location);
  return percent_decoded(path);
}

std::string join(std::string_view folder, std::string_view name) { return local_path(folder) / name; }

bool is_remote(std::string_view location) { return !location.starts_with("file:") && !scheme_of(location).empty(); }

fs::path fetch(std::string_view location) { return local_path(location); }

std::string parent(std::string_view location) { return named(location).parent_path(); }

std::string file_name(std::string_view location) { return named(location).filename(); }

std::string public_name(std::string_view location) { return std::string(location); }

std::optional<FileInfo> file_info(std::string_view location) {
  const auto path = local_path(location);
  if (!fs::is_regular_file(status_of(path))) return std::nullopt;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileInfo{status.st_size,
                  fmt::format("{}-{}.{}", status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec)};
}

void remove(std::string_view location) {
  std::error_code error;
  fs::remove_all(local_path(location), error);
  if (error) fail_on(location, "remove", error.value());
}

bool exists(std::string_view location) { return fs::exists(status_of(local_path(location))); }

bool is_folder(std::string_view location) { return fs::is_directory(status_of(local_path(location))); }

std::vector<std::string> list(std::string_view folder) {
  std::error_code error;
  const fs::directory_iterator entries(local_path(folder), error);
  if (error) fail_on(folder, "list", error.value());
  std::vector<std::string> names;
  for (const auto& entry : entries) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> glob(std::string_view pattern) {
  const auto path = local_path(pattern);
  if (exists(pattern)) return {path};
  glob_t matches{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&matches, globfree);
  // An unreadable folder must not silently shrink the result.
  const auto is_fatal = [](const char*, int error) { return error == ENOENT || error == ENOTDIR ? 0 : 1; };
  const int result = ::glob(path.c_str(), GLOB_NOSORT, is_fatal, &matches);
  if (result != 0 && result != GLOB_NOMATCH) refuse("{}: cannot list a folder that the pattern covers", pattern);
  std::vector<std::string> paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  std::ranges::sort(paths);
  return paths;
}

std::string read_file(std::string_view location, std::size_t max_bytes) {
  const LocalFile file(local_path(location), O_RDONLY);
  const auto check_size = [&](std::size_t size) {
    if (size > max_bytes) refuse("{}: is past the limit of {} bytes for such a file", location, max_bytes);
    return size;
  };
  std::string bytes;
  if (!is_folder(location)) bytes.reserve(check_size(file.size()));
  std::array<char, 65536> piece{};
  while (const auto count = file.read(piece.data(), piece.size())) {
    check_size(bytes.size() + count);  // a pipe has no size to ask for
    bytes.append(piece.data(), count);
  }
  return bytes;
}

void make_folder(std::string_view location) { create_folders(local_path(location)); }

void write_file(std::string_view location, std::string_view bytes, IfExists if_exists) {
  Draft draft(location, if_exists);
  LocalFile(draft.path(), O_WRONLY | O_CREAT | O_EXCL).write(bytes);
  draft.publish();
}

void append(std::string_view location, std::string_view bytes) {
  LocalFile(local_path(location), O_WRONLY | O_CREAT | O_APPEND).write(bytes);
}

Draft::Draft(std::string_view location, IfExists if_exists) : location_(named(location)), if_exists_(if_exists) {
  if (if_exists_ == IfExists::refuse) refuse_if_taken(location_);
  create_folders(folder_of(location_));
  draft_ = folder_of(location_) / fmt::format(".{}.partial-{:08x}", file_name(location_), std::random_device()());
}

Draft::~Draft() {
  std::error_code ignored;
  fs::remove_all(draft_, ignored);
}

void Draft::publish() {
  if (fs::is_directory(draft_)) {
    for (const auto& entry : fs::directory_iterator(draft_)) sync(entry.path());
  }
  sync(draft_);
  const bool exclusive = if_exists_ == IfExists::refuse;
  if (!exclusive || renameat2(AT_FDCWD, draft_.c_str(), AT_FDCWD, location_.c_str(), RENAME_NOREPLACE) != 0) {
    if (exclusive) refuse_if_taken(location_);  // NFS and Lustre have no exclusive rename, so look first
    if (std::rename(draft_.c_str(), location_.c_str()) != 0) fail_on(location_, "create");
  }
  sync(folder_of(location_));
}

}  // namespace windlass::storage
