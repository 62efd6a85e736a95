#include "storage/remote.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "storage/cache.hpp"
#include "storage/local_file.hpp"
#include "storage/parallel.hpp"

namespace windlass::storage::remote {

std::optional<Object> find_file(const Url& url) {
  if (url.key.empty()) return std::nullopt;
  auto object = store_of(url)->find(url);
  if (object && object->size == 0 && is_folder(url)) return std::nullopt;
  return object;
}

bool is_folder(const Url& url) { return !store_of(url)->list(url, url.prefix(), Depth::all, 1).empty(); }

std::vector<std::string> list(const Url& folder) {
  const auto entries = store_of(folder)->list(folder, folder.prefix(), Depth::children);
  std::set<std::string> names;
  for (const Entry& entry : entries) names.emplace(trimmed(entry.key.substr(folder.prefix().size()), "/"));
  names.erase("");
  return {names.begin(), names.end()};
}

std::vector<Entry> files_below(const Url& folder) {
  auto entries = store_of(folder)->list(folder, folder.prefix(), Depth::all);
  std::ranges::sort(entries, {}, &Entry::key);
  std::vector<Entry> files;
  for (const Entry& entry : entries) {
    const auto inside = std::ranges::lower_bound(entries, entry.key + '/', {}, &Entry::key);
    const bool marks_a_folder = entry.size == 0 && inside != entries.end() && inside->key.starts_with(entry.key + '/');
    if (!marks_a_folder && !entry.key.ends_with('/')) files.push_back(entry);
  }
  return files;
}

std::vector<std::string> glob(const Url& pattern) {
  if (find_file(pattern) || is_folder(pattern)) return {pattern.location()};
  const auto wild = pattern.key.find_first_of("*?[");
  if (wild == std::string::npos) return {};
  const auto depth = pattern.key.find('/', wild) == std::string::npos ? Depth::children : Depth::all;
  const auto levels = std::ranges::count(pattern.key, '/');
  std::set<std::string> matches;
  for (const Entry& entry : store_of(pattern)->list(pattern, pattern.key.substr(0, wild), depth)) {
    // A key that lies deeper than the pattern stands for its folder.
    auto slashes = levels;
    const std::string key(entry.key.begin(),
                          std::ranges::find_if(entry.key, [&](char c) { return c == '/' && slashes-- == 0; }));
    if (!key.ends_with('/') && fnmatch(pattern.key.c_str(), key.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0) {
      matches.insert(pattern.with_key(key).location());
    }
  }
  return {matches.begin(), matches.end()};
}

std::string read_file(const Url& url, std::size_t max_bytes) {
  std::string bytes;
  despite_changes([&] {
    const auto object = find_file(url);
    if (!object) refuse_missing(url);
    check_size(url.name(), object->size, max_bytes);
    bytes.clear();
    bytes.reserve(object->size);
    store_of(url)->read(url, *object, {0, object->size}, [&](std::string_view piece) { bytes += piece; });
  });
  return bytes;
}

void upload(const std::filesystem::path& source, const Url& url, IfExists if_exists) {
  if (!std::filesystem::is_directory(source)) {
    store_of(url)->write(url, MappedFile(source).bytes(), if_exists);
    return;
  }
  const std::vector<std::filesystem::path> inside(std::filesystem::directory_iterator(source), {});
  in_parallel(inside.size(), [&](std::size_t i) { upload(inside[i], url / inside[i].filename().native(), if_exists); });
}

void copy(const Url& from, const Url& to, std::string_view marker) {
  if (find_file(from)) {
    upload(cache::fetch({from}).front(), to, IfExists::replace);
    cache::forget(from);
    return;
  }
  auto names = list(from);
  std::ranges::stable_partition(names, [&](const std::string& name) { return name != marker; });
  for (const std::string& name : names) copy(from / name, to / name, marker);
}

void remove(const Url& url) {
  const auto store = store_of(url);
  std::vector<Url> objects;
  for (const Entry& entry : store->list(url, url.prefix(), Depth::all)) objects.push_back(url.with_key(entry.key));
  if (!url.key.empty()) objects.push_back(url);
  in_parallel(objects.size(), [&](std::size_t i) {
    store->remove(objects[i]);
    cache::forget(objects[i]);
  });
}

void refuse_missing(const Url& url) {
  refuse("{}: cannot open: {}", url.name(), is_folder(url) ? "it is a folder" : "there is no such object");
}

void despite_changes(const std::function<void()>& work) {
  constexpr int kMostAttempts = 4;
  for (int attempts = 1;; ++attempts) {
    try {
      work();
      return;
    } catch (const ObjectChanged&) {
      if (attempts == kMostAttempts) throw;
    }
  }
}

}  // namespace windlass::storage::remote
