#include "storage/storage.hpp"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "base/fail.hpp"
#include "storage/cache.hpp"
#include "storage/local_file.hpp"
#include "storage/remote.hpp"

namespace windlass::storage {
namespace {

namespace fs = std::filesystem;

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

void refuse_if_taken(std::string_view location) {
  if (exists(location)) refuse("{}: already exists, and is never overwritten", public_name(location));
}

fs::path named(std::string_view location) {
  const auto path = local_path(location);
  return path.has_filename() ? path : path.parent_path();
}

void sync(const fs::path& path) { LocalFile(path, O_RDONLY).sync(); }

}  // namespace

fs::path local_path(std::string_view location) {
  if (location.empty()) refuse("a path is empty");
  if (is_remote(location)) refuse("{}: this must be a local path", Url::parse(location).name());
  if (!location.starts_with("file:")) return location;
  auto path = location.substr(location.find(':') + 1);
  if (path.starts_with("//")) {
    const auto host = path.substr(2, path.find('/', 2) - 2);
    if (!host.empty() && host != "localhost") refuse("{}: names the host '{}'; write file:///PATH", location, host);
    path.remove_prefix(2 + host.size());
  }
  if (path.empty()) refuse("{}: names no file", location);
  return percent_decoded(path);
}

bool is_remote(std::string_view location) { return !location.starts_with("file:") && !scheme_of(location).empty(); }

fs::path fetch(std::string_view location) {
  return is_remote(location) ? cache::fetch({Url::parse(location)}).front() : local_path(location);
}

std::string join(std::string_view folder, std::string_view name) {
  return is_remote(folder) ? (Url::parse(folder) / name).location() : (local_path(folder) / name).native();
}

std::string parent(std::string_view location) {
  if (!is_remote(location)) return named(location).parent_path();
  const Url url = Url::parse(location);
  return url.with_key(fs::path(url.key).parent_path()).location();
}

std::string file_name(std::string_view location) {
  return is_remote(location) ? Url::parse(location).file_name() : named(location).filename().native();
}

std::string public_name(std::string_view location) {
  return is_remote(location) ? Url::parse(location).name() : std::string(location);
}

std::optional<FileInfo> file_info(std::string_view location) {
  if (is_remote(location)) return remote::find_file(Url::parse(location));
  const auto path = local_path(location);
  if (!fs::is_regular_file(status_of(path))) return std::nullopt;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileInfo{status.st_size,
                  fmt::format("{}-{}.{}", status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec)};
}

void remove(std::string_view location) {
  if (is_remote(location)) {
    remote::remove(Url::parse(location));
    return;
  }
  std::error_code error;
  fs::remove_all(local_path(location), error);
  if (error) fail_on(location, "remove", error.value());
}

bool exists(std::string_view location) {
  return is_remote(location) ? file_info(location) || is_folder(location) : fs::exists(status_of(local_path(location)));
}

bool is_folder(std::string_view location) {
  return is_remote(location) ? remote::is_folder(Url::parse(location))
                             : fs::is_directory(status_of(local_path(location)));
}

std::vector<std::string> list(std::string_view folder) {
  if (is_remote(folder)) return remote::list(Url::parse(folder));
  std::error_code error;
  const fs::directory_iterator entries(local_path(folder), error);
  if (error) fail_on(folder, "list", error.value());
  std::vector<std::string> names;
  for (const auto& entry : entries) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> glob(std::string_view pattern) {
  if (is_remote(pattern)) return remote::glob(Url::parse(pattern));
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
  if (is_remote(location)) return remote::read_file(Url::parse(location), max_bytes);
  const LocalFile file(local_path(location), O_RDONLY);
  const std::size_t size = is_folder(location) ? 0 : file.size();
  check_size(location, size, max_bytes);
  std::string bytes;
  bytes.reserve(size);
  std::array<char, 65536> piece{};
  while (const auto count = file.read(piece.data(), piece.size())) {
    check_size(location, bytes.size() + count, max_bytes);  // a pipe has no size to ask for
    bytes.append(piece.data(), count);
  }
  return bytes;
}

void make_folder(std::string_view location) {
  if (!is_remote(location)) create_folders(local_path(location));
}

void write_file(std::string_view location, std::string_view bytes, IfExists if_exists) {
  if (is_remote(location)) {
    const Url url = Url::parse(location);
    store_of(url)->write(url, bytes, if_exists);
    return;
  }
  Draft draft(location, if_exists);
  LocalFile(draft.path(), O_WRONLY | O_CREAT | O_EXCL).write(bytes);
  draft.publish();
}

void append(std::string_view location, std::string_view bytes) {
  LocalFile(local_path(location), O_WRONLY | O_CREAT | O_APPEND).write(bytes);
}

void copy(std::string_view from, std::string_view to, std::string_view marker) {
  if (is_folder(to)) {
    remove(join(to, marker));
    remove(to);
  }
  if (is_remote(to)) {
    remote::copy(Url::parse(from), Url::parse(to), marker);
    return;
  }
  Draft draft(to, IfExists::replace);
  fs::copy(local_path(from), draft.path(), fs::copy_options::recursive);
  draft.publish();
}

void replace(std::string_view from, std::string_view to, std::string_view marker) {
  if (is_remote(to)) {
    copy(from, to, marker);
    return;
  }
  // Removing takes long, so an old folder first becomes a draft, which nobody reads.
  const Draft old(to, IfExists::replace);
  if (is_folder(to) && std::rename(named(to).c_str(), old.path().c_str()) != 0) fail_on(to, "replace");
  if (std::rename(named(from).c_str(), named(to).c_str()) != 0) fail_on(to, "create");
  sync(folder_of(named(to)));
}

Draft::Draft(std::string_view location, IfExists if_exists)
    : location_(is_remote(location) ? std::string(location) : named(location).native()), if_exists_(if_exists) {
  if (if_exists_ == IfExists::refuse) refuse_if_taken(location_);
  const fs::path folder = is_remote(location_) ? cache::folder() : folder_of(location_);
  create_folders(folder);
  draft_ = folder / fmt::format(".{}.partial-{:08x}", file_name(location_), std::random_device()());
}

Draft::~Draft() {
  std::error_code ignored;
  fs::remove_all(draft_, ignored);
}

void Draft::publish() {
  if (is_remote(location_)) {
    remote::upload(draft_, Url::parse(location_), if_exists_);
    return;
  }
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
