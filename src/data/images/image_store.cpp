#include "data/images/image_store.hpp"

#include <algorithm>
#include <set>

#include "data/host_sharing.hpp"
#include "data/images/image_list.hpp"
#include "data/lmdb_records.hpp"
#include "storage/storage.hpp"

namespace windlass::images {
namespace {

constexpr std::int64_t kProbes = 64;

/// The offsets are into one text, in which each name ends in a NUL.
struct Entry {
  std::uint64_t folder;
  std::uint64_t name;
  std::optional<std::int32_t> label;
};

struct Catalogue {
  std::vector<Entry> entries;
  std::string text = std::string(1, '\0');
  std::string classes;  // each ends in a NUL, and one more NUL follows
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
  const auto keep = [&](std::string_view name) {
    const auto at = found.text.size();
    found.text.append(name).push_back('\0');
    return at;
  };
  std::uint64_t last_folder = 0;
  const auto classes = number_classes(paths, options);
  for (const std::string& path : paths) {
    const auto add = [&](const std::string& folder, std::string_view name, std::optional<std::int32_t> label) {
      if (!found.entries.empty() && label.has_value() != found.entries.front().label.has_value()) {
        refuse("{} and {}: images with labels and without cannot form one data set", paths.front(), path);
      }
      if (folder != &found.text[last_folder]) last_folder = keep(folder);
      found.entries.push_back({last_folder, keep(name), label});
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

/// One member of the host finds the files, and all share its catalogue.
class ImageFiles final : public ImageStore {
 public:
  ImageFiles(const std::vector<std::string>& paths, const ImageOptions& options, HostGroup& host, bool may_lack_files) {
    Catalogue found;
    host.once([&] { found = find_images(paths, options, may_lack_files); });
    entries_ = share_from_first(host, found.entries);
    text_ = share_from_first(host, found.text);
    classes_ = share_from_first(host, found.classes);
  }

  std::int64_t size() const override { return std::ssize(entries_); }
  std::optional<std::int32_t> label(std::int64_t sample) const override { return entries_[sample].label; }
  std::string id(std::int64_t sample) const override { return &text_[entries_[sample].name]; }
  std::string locate(std::int64_t sample) const override { return storage::public_name(location(sample)); }

  StoredImage image(std::int64_t sample, std::string& buffer) const override {
    buffer = storage::read_file(storage::fetch(location(sample)).native(), kMaxFileBytes);
    return {buffer};
  }

  std::vector<std::string> classes() const override {
    std::vector<std::string> names;
    for (const char* name = classes_.data(); *name != '\0';) name += names.emplace_back(name).size() + 1;
    return names;
  }

 private:
  std::string location(std::int64_t sample) const {
    const std::string_view folder = &text_[entries_[sample].folder];
    return folder.empty() ? id(sample) : storage::join(folder, id(sample));
  }

  std::span<const Entry> entries_;
  std::span<const char> text_;
  std::span<const char> classes_;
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
                                             HostGroup& host, bool may_lack_files) {
  return std::make_unique<ImageFiles>(paths, options, host, may_lack_files);
}

std::unique_ptr<ImageStore> open_image_store(const DataFiles& files, const ImageOptions& options, HostGroup& host,
                                             bool may_lack_files) {
  if (files.format == DataFormat::images) return open_image_files(files.paths, options, host, may_lack_files);
  if (files.format != DataFormat::lmdb) return nullptr;
  auto records = std::make_unique<LmdbRecords>(files.paths, host);
  return records->holds_assorted_images() ? std::move(records) : nullptr;
}

}  // namespace windlass::images
