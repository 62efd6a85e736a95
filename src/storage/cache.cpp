#include "storage/cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <random>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "storage/download.hpp"
#include "storage/local_file.hpp"
#include "storage/md5.hpp"
#include "storage/parallel.hpp"
#include "storage/remote.hpp"

namespace windlass::storage::cache {
namespace {

namespace fs = std::filesystem;

fs::path folder_name() {
  const auto chosen = environment_variable("WINDLASS_CACHE");
  return fs::absolute((chosen.empty() ? fs::temp_directory_path() : fs::path(chosen)) /
                      fmt::format("windlass-cache-{}", geteuid()));
}

std::string entry_name(const Url& url) {
  const auto address = store_of(url)->address(url);
  return Md5(address).hex();
}

/// The versions of one file or folder. One thread of one process has it at a time, until it ends or dies.
class LockedEntry {
 public:
  LockedEntry(const Url& url, const std::string& version)
      : path_(made(folder() / entry_name(url))),
        version_(Md5(version).hex().substr(0, 16)),
        name_(url.file_name()),
        lock_(path_, O_RDONLY) {
    TEMP_FAILURE_RETRY(flock(lock_.descriptor(), LOCK_EX));  // some parallel file systems have no locks
    if (name_.size() > NAME_MAX || name_.find('/') != std::string::npos || name_ == "..") name_ = "object";
  }

  fs::path copy() const { return path_ / version_ / name_; }
  fs::path work() const { return path_ / (version_ + ".partial"); }

  void drop_other_versions() const {
    for (const auto& other : fs::directory_iterator(path_)) {
      if (other.path().stem() != version_) fs::remove_all(other);
    }
  }

 private:
  static fs::path made(fs::path path) {
    fs::create_directory(path);
    return path;
  }

  fs::path path_;
  std::string version_;
  std::string name_;
  LocalFile lock_;
};

fs::path fetch_file(const Url& url, const Object& object, Meter& meter) {
  // A server that names no version can vouch for no earlier copy.
  static const auto kThisProcess = std::to_string(std::random_device()());
  const LockedEntry entry(url,
                          fmt::format("{} {}", object.size, object.version.empty() ? kThisProcess : object.version));
  std::error_code absent;
  if (std::cmp_equal(fs::file_size(entry.copy(), absent), object.size)) return entry.copy();
  entry.drop_other_versions();
  download(url, object, entry.work(), entry.copy(), meter);
  return entry.copy();
}

fs::path fetch_any(const Url& url, Meter& meter);

/// A tree of links to the copies of its files, so that a change to one file costs one download.
fs::path fetch_folder(const Url& url, Meter& meter) {
  const auto files = remote::files_below(url);
  if (files.empty()) remote::refuse_missing(url);
  std::vector<fs::path> copies(files.size());
  in_parallel(files.size(), [&](std::size_t i) {
    const Url file = url.with_key(files[i].key);
    if (Url::parse(file.location()).key != file.key)
      refuse("{}: holds {:?}, which no local file can be called", url.name(), file.key);
    copies[i] = fetch_any(file, meter);
  });

  Md5 version;
  for (const auto& copy : copies) version.add(copy.native());
  const LockedEntry entry(url, version.hex());
  if (fs::exists(entry.copy())) return entry.copy();
  entry.drop_other_versions();
  fs::remove_all(entry.work());
  for (std::size_t i = 0; i < files.size(); ++i) {
    const auto link = entry.work() / files[i].key.substr(url.prefix().size());
    fs::create_directories(link.parent_path());
    fs::create_symlink(copies[i], link);
  }
  fs::create_directory(entry.copy().parent_path());
  fs::rename(entry.work(), entry.copy());
  return entry.copy();
}

fs::path fetch_any(const Url& url, Meter& meter) {
  fs::path copy;
  remote::despite_changes([&] {
    const auto object = remote::find_file(url);
    copy = object ? fetch_file(url, *object, meter) : fetch_folder(url, meter);
  });
  return copy;
}

}  // namespace

fs::path folder() {
  auto path = folder_name();
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail_on(path, "create the cache (see WINDLASS_CACHE)");
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid()) {
    refuse("{}: the cache belongs to another user; set WINDLASS_CACHE to another folder", path.string());
  }
  return path;
}

std::vector<fs::path> fetch(const std::vector<Url>& urls) {
  if (urls.empty()) return {};
  Meter meter(urls.size() == 1 ? urls.front().name()
                               : fmt::format("{} and {} more", urls.front().name(), urls.size() - 1));
  std::vector<fs::path> copies(urls.size());
  in_parallel(urls.size(), [&](std::size_t i) { copies[i] = fetch_any(urls[i], meter); });
  meter.finish();
  return copies;
}

void forget(const Url& url) {
  std::error_code ignored;
  if (fs::exists(folder_name(), ignored)) fs::remove_all(folder() / entry_name(url), ignored);
}

}  // namespace windlass::storage::cache
