#include "storage/staging.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "storage/cache.hpp"
#include "storage/meter.hpp"
#include "storage/remote.hpp"

namespace windlass::storage {
namespace {

/// The files that a location stands for: itself, what lies below it, or what it matches.
std::vector<Entry> files_at(const Url& url) {
  if (const auto object = remote::find_file(url)) return {{url.key, object->size}};
  if (auto files = remote::files_below(url); !files.empty()) return files;
  const auto matches = remote::glob(url);
  if (matches.empty()) return {};
  const auto fixed = url.key.substr(0, url.key.find_first_of("*?["));
  auto files = remote::files_below(url.with_key(std::filesystem::path(fixed).parent_path()));
  std::erase_if(files, [&](const Entry& file) {
    std::filesystem::path key = file.key;
    while (key.has_filename() && !std::ranges::binary_search(matches, url.with_key(key).location()))
      key = key.parent_path();
    return !key.has_filename();
  });
  return files;
}

/// A name with control characters must not drive the terminal.
std::string shown(const std::string& name) {
  const auto escaped = fmt::format("{:?}", name);
  return escaped.size() == name.size() + 2 ? name : escaped;
}

}  // namespace

std::vector<std::string> fetch_all(const std::vector<std::string>& locations) {
  std::vector<Url> urls;
  for (const auto& location : locations) {
    if (is_remote(location)) urls.push_back(Url::parse(location));
  }
  const auto copies = cache::fetch(urls);
  auto copy = copies.begin();
  std::vector<std::string> paths;
  paths.reserve(locations.size());
  for (const auto& location : locations) paths.push_back(is_remote(location) ? *copy++ : local_path(location));
  return paths;
}

RemoteFile open_remote(const std::string& location) {
  const Url url = Url::parse(location);
  const auto object = remote::find_file(url);
  if (!object) remote::refuse_missing(url);
  return {object->size, [url, object, store = store_of(url)](std::int64_t offset, std::span<char> into) {
            store->read(url, *object, {offset, offset + std::ssize(into)},
                        [&](std::string_view piece) { into = into.subspan(piece.copy(into.data(), into.size())); });
          }};
}

std::string describe_remote(const std::string& location) {
  constexpr std::size_t kMostShown = 20;
  const Url url = Url::parse(location);
  const auto store = store_of(url);
  const auto files = files_at(url);
  if (files.empty())
    refuse("{}: the server answers ({}), but there is nothing at this location", url.name(), store->description());

  // The right to list is not the right to read.
  const Url first = url.with_key(files.front().key);
  const auto object = store->find(first);
  if (!object) remote::refuse_missing(first);
  store->read(first, *object, {0, std::min<std::int64_t>(object->size, 1)}, [](std::string_view) {});

  std::string lines;
  std::int64_t total = 0;
  for (std::size_t i = 0; i < files.size(); ++i) {
    total += files[i].size;
    if (i < kMostShown) lines += fmt::format("  {:>10}  {}\n", format_bytes(files[i].size), shown(files[i].key));
  }
  if (files.size() > kMostShown) lines += fmt::format("  and {} more\n", files.size() - kMostShown);
  return fmt::format("{}\n{}: {} file{}, {}, readable\n{}", store->description(), shown(url.name()), files.size(),
                     files.size() == 1 ? "" : "s", format_bytes(total), lines);
}

}  // namespace windlass::storage
