#include "data/images/image_store.hpp"

#include <algorithm>
#include <mutex>
#include <set>
#include <unordered_map>

#include "data/host_sharing.hpp"
#include "data/images/image_list.hpp"
#include "data/lmdb_records.hpp"
#include "storage/staging.hpp"
#include "storage/storage.hpp"

namespace windlass::images {
namespace {

constexpr std::int64_t kProbes = 64;

/// The offsets are into one text, in which each name ends in a NUL.
struct Entry {
  std::uint64_t folder;
  std::uint64_t name;
  std::optional<std::int32_t> label;
  std::uint64_t copy = 0;  // of a remote image that has been fetched
};

std::string location_of(const Entry& entry, const char* text) {
  const std::string_view folder = text + entry.folder;
  return folder.empty() ? text + entry.name : storage::join(folder, text + entry.name);
}

struct Catalogue {
  std::vector<Entry> entries;
  std::string text = std::string(1, '\0');
  std::string classes;  // each ends in a NUL, and one more NUL follows

  std::uint64_t keep(std::string_view name) {
    const auto at = text.size();
    text.append(name).push_back('\0');
    return at;
  }
};

std::vector<std::string> number_classes(const std::vector<std::string>& paths, const ImageOptions& options) {
  if (!options.classes.empty()) return class_names(options.classes);
  std::set<std::string> names;
  for (const std::string& path : paths) {
    if (storage::is_folder(path)) std::ranges::move(class_names(path), std::inserter(names, names.end()));
  }
  return {names.begin(), names.end()};
}

Catalogue find_images(const std::vector<std::string>& paths, const ImageOptions& options, bool may_lack_files) {
  Catalogue found;
  std::uint64_t last_folder = 0;
  const auto classes = number_classes(paths, options);
  for (const std::string& path : paths) {
    const auto add = [&](const std::string& folder, std::string_view name, std::optional<std::int32_t> label) {
      if (!found.entries.empty() && label.has_value() != found.entries.front().label.has_value()) {
        refuse("{} and {}: images with labels and without cannot form one data set", paths.front(), path);
      }
      if (folder != &found.text[last_folder]) last_folder = found.keep(folder);
      found.entries.push_back({last_folder, found.keep(name), label});
    };
    if (has_image_extension(path) && !storage::is_folder(path)) {
      add("", path, std::nullopt);
    } else if (storage::is_folder(path)) {
      visit_image_folder(path, classes, add);
    } else {
      visit_image_list(path, options.root, may_lack_files, add);
    }
  }
  if (found.entries.front().label) {
    for (const std::string& name : classes) found.classes += name + '\0';
  }
  found.classes += '\0';
  return found;
}

void fetch_remote_images(Catalogue& catalogue) {
  constexpr std::size_t kMostAtOnce = 100'000;
  std::vector<Entry*> wanted;
  for (Entry& entry : catalogue.entries) {
    if (storage::is_remote(&catalogue.text[entry.folder]) || storage::is_remote(&catalogue.text[entry.name]))
      wanted.push_back(&entry);
  }
  for (std::span rest(wanted); !rest.empty();) {
    std::vector<std::string> locations;
    for (const Entry* entry : rest.first(std::min(rest.size(), kMostAtOnce)))
      locations.push_back(location_of(*entry, catalogue.text.data()));
    for (const std::string& copy : storage::fetch_all(locations)) {
      rest.front()->copy = catalogue.keep(copy);
      rest = rest.subspan(1);
    }
  }
}

/// One member of the host finds the files, and all share its catalogue.
class ImageFiles final : public ImageStore {
 public:
  ImageFiles(const std::vector<std::string>& paths, const ImageOptions& options, HostGroup& host, Fetch fetch,
             bool may_lack_files) {
    Catalogue found;
    host.once([&] {
      found = find_images(paths, options, may_lack_files);
      if (fetch == Fetch::now) fetch_remote_images(found);
    });
    entries_ = share_from_first(host, found.entries);
    text_ = share_from_first(host, found.text);
    classes_ = share_from_first(host, found.classes);
  }

  std::int64_t size() const override { return std::ssize(entries_); }
  std::optional<std::int32_t> label(std::int64_t sample) const override { return entries_[sample].label; }
  std::string id(std::int64_t sample) const override {
    return text_[entries_[sample].folder] == '\0' ? locate(sample) : &text_[entries_[sample].name];
  }
  std::string locate(std::int64_t sample) const override { return storage::public_name(location(sample)); }

  StoredImage image(std::int64_t sample, std::string& buffer) const override {
    buffer = storage::read_file(path(sample), kMaxFileBytes);
    return {buffer};
  }

  std::vector<std::string> classes() const override {
    std::vector<std::string> names;
    for (const char* name = classes_.data(); *name != '\0';) name += names.emplace_back(name).size() + 1;
    return names;
  }

 private:
  std::string location(std::int64_t sample) const { return location_of(entries_[sample], text_.data()); }

  /// The store is asked for an image once, so that later epochs neither wait for it nor see it change.
  std::string path(std::int64_t sample) const {
    if (const auto copy = entries_[sample].copy; copy != 0) return &text_[copy];
    std::string original = location(sample);
    if (!storage::is_remote(original)) return original;
    std::unique_lock lock(mutex_);
    if (const auto known = late_copies_.find(sample); known != late_copies_.end()) return known->second;
    lock.unlock();
    std::string copy = storage::fetch(original);
    lock.lock();
    return late_copies_[sample] = std::move(copy);
  }

  std::span<const Entry> entries_;
  std::span<const char> text_;
  std::span<const char> classes_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<std::int64_t, std::string> late_copies_;
};

}  // namespace

std::vector<std::int64_t> samples_to_probe(std::int64_t size) {
  std::vector<std::int64_t> samples(std::min(size, kProbes));
  for (std::int64_t i = 0; i < std::ssize(samples); ++i) samples[i] = even_part(size, std::ssize(samples), i).begin;
  return samples;
}

std::optional<Channels> usual_channels(const ImageStore& store) {
  for (const auto sample : samples_to_probe(store.size())) {
    try {
      const auto count =
          store.with_picture(sample, [](const Picture& it, const StoredImage&) { return it.channels(); });
      if (count != 1) return count == 3 ? std::optional(Channels::bgr) : std::nullopt;
    } catch (const InputError&) {
      continue;  // it is refused, or skipped, when its turn comes
    }
  }
  return Channels::grey;
}

std::unique_ptr<ImageStore> open_image_files(const std::vector<std::string>& paths, const ImageOptions& options,
                                             HostGroup& host, Fetch fetch) {
  return std::make_unique<ImageFiles>(paths, options, host, fetch, false);
}

std::unique_ptr<ImageStore> open_image_store(const DataFiles& files, const ImageOptions& options, HostGroup& host,
                                             bool may_lack_files) {
  if (files.format == DataFormat::images) {
    return std::make_unique<ImageFiles>(files.paths, options, host, may_lack_files ? Fetch::on_demand : Fetch::now,
                                        may_lack_files);
  }
  if (files.format != DataFormat::lmdb) return nullptr;
  auto records = std::make_unique<LmdbRecords>(files.paths, host);
  return records->holds_assorted_images() ? std::move(records) : nullptr;
}

}  // namespace windlass::images
