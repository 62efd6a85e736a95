#include "data/dataset.hpp"

#include <algorithm>
#include <sstream>

#include "base/fail.hpp"
#include "data/arrays/array_syntax.hpp"
#include "data/data_files.hpp"
#include "data/field_names.hpp"
#include "data/hdf5_file.hpp"
#include "data/host_sharing.hpp"
#include "data/images/image_dataset.hpp"
#include "data/readers.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kMaxFieldElements = std::int64_t{1} << 32;
constexpr std::int64_t kMaxDatasetBytes = std::int64_t{1} << 50;

class ZippedDataset final : public Dataset {
 public:
  explicit ZippedDataset(std::vector<std::unique_ptr<Dataset>> parts) : parts_(std::move(parts)) {
    for (const auto& part : parts_) fields_.insert(fields_.end(), part->fields().begin(), part->fields().end());
  }

  std::int64_t size() const override { return parts_.front()->size(); }
  const std::vector<Field>& fields() const override { return fields_; }

  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const override {
    read_at(samples, samples, arrays);
  }

  void read_at(std::span<const std::int64_t> samples, std::span<const std::int64_t> positions,
               std::span<std::byte* const> arrays) const override {
    for (const auto& part : parts_) {
      part->read_at(samples, positions, arrays.first(part->fields().size()));
      arrays = arrays.subspan(part->fields().size());
    }
  }

  bool is_augmented() const override { return std::ranges::any_of(parts_, &Dataset::is_augmented); }
  std::string id(std::int64_t sample) const override { return parts_.front()->id(sample); }

  std::string locate(std::int64_t sample) const override {
    std::string places;
    for (const auto& part : parts_) places += (places.empty() ? "" : " and ") + part->locate(sample);
    return places;
  }

  Blocking blocking() const override {
    return (*std::ranges::max_element(parts_, {}, [](const auto& part) { return part->sample_bytes(); }))->blocking();
  }

  void expect_reads(Range samples) const override {
    for (const auto& part : parts_) part->expect_reads(samples);
  }

  std::int64_t chunks_read() const override {
    std::int64_t chunks = 0;
    for (const auto& part : parts_) chunks += part->chunks_read();
    return chunks;
  }

 private:
  std::vector<std::unique_ptr<Dataset>> parts_;
  std::vector<Field> fields_;
};

/// A mask that stayed as it is would silently cease to match its mirrored or cropped image.
void require_no_targets_on_the_image(const Dataset& data, const std::string& name) {
  const Field& image = data.fields().front();
  for (const Field& other : std::span(data.fields()).subspan(1)) {
    if (std::min(image.shape.size(), other.shape.size()) < 2) continue;
    if (!std::ranges::equal(std::span(image.shape).last(2), std::span(other.shape).last(2))) continue;
    refuse("{}: the options for images would change '{}' but not '{}'; --patch and --flip change both alike", name,
           image.name, other.name);
  }
}

Fetch fetch_for(const ReaderOptions& options) { return options.in_stretches ? Fetch::on_demand : Fetch::now; }

/// One member searches, which spares the file system and makes all agree.
DataFiles find_once(const std::vector<std::string>& locations, HostGroup& host, const ReaderOptions& options) {
  std::string packed;
  host.once([&] {
    const auto files = find_data_files(locations, fetch_for(options));
    packed = static_cast<char>(files.format);
    for (const auto& path : files.paths) packed += path + '\0';
  });
  const auto shared = share_from_first(host, packed);
  DataFiles files{static_cast<DataFormat>(shared.front())};
  std::istringstream paths(std::string(shared.begin() + 1, shared.end()));
  for (std::string path; std::getline(paths, path, '\0');) files.paths.push_back(path);
  return files;
}

}  // namespace

std::int64_t Dataset::sample_bytes() const {
  std::size_t bytes = 0;
  for (const auto& field : fields()) bytes += field.sample_bytes();
  return static_cast<std::int64_t>(bytes);
}

std::vector<std::string> image_and_label_names(const DataSource& source, const std::string& place, bool labelled) {
  auto names = source.fields;
  if (names.size() > 2)
    refuse("{}: {} fields are wanted, but this data has only images and labels", place, names.size());
  if (names.size() == 2 && !labelled) {
    refuse("{}: has no label; labels come from a list of `file label`, or from folders named as the classes are",
           place);
  }
  const std::string label = names.empty() ? "label" : source.optional_label;
  if (names.empty()) names.emplace_back("data");
  if (labelled && names.size() == 1 && !label.empty()) names.push_back(label);
  return names;
}

void check_data_size(const std::string& name, std::int64_t samples, const std::vector<Field>& fields) {
  if (samples == 0) refuse("{}: holds no samples", name);
  double bytes = 0;
  for (const auto& field : fields) {
    double elements = 1;
    for (const auto extent : field.shape) elements *= static_cast<double>(extent);
    if (!(elements >= 1 && elements <= kMaxFieldElements) ||
        std::ranges::any_of(field.shape, [](auto extent) { return extent < 0; })) {
      refuse("{}: '{}' has samples of shape {}; a sample must have from 1 to 2^32 values", name, field.name,
             to_string(field.shape));
    }
    bytes += static_cast<double>(samples) * static_cast<double>(field.sample_bytes());
  }
  if (samples < 0 || bytes > kMaxDatasetBytes) refuse("{}: is past the limit of 2^50 bytes for a data set", name);
}

DataFiles look_for(const std::vector<std::string>& locations, HostGroup& host) {
  return find_once(locations, host, {.in_stretches = true});
}

void apply_fallbacks(DataSource& source, const std::map<std::string, std::string>& fallbacks, const std::string& file) {
  ArrayOptions& options = source.images.arrays;
  const auto binds = [&](const std::string& name) {
    return std::ranges::any_of(options.bindings,
                               [&](const std::string& text) { return arrays::parse_binding(text).input == name; });
  };
  const auto has = [&](const std::string& name) {
    try {
      const auto lock = hdf5::lock();
      return !Hdf5File(file, {name}, options.sample_per_file).fields().empty();
    } catch (const InputError&) {
      return false;  // opening the data will say why
    }
  };
  for (std::string& name : source.fields) {
    const auto fallback = fallbacks.find(name);
    if (fallback == fallbacks.end()) continue;
    std::string other = fallback->second;
    if (!binds(name) && (binds(other) || (!has(name) && has(other)))) std::swap(name, other);
    for (auto* texts : {&options.bindings, &options.normalizations}) {
      for (std::string& text : *texts) {
        if (text.starts_with(other + '=')) text.replace(0, other.size(), name);
      }
    }
  }
}

std::unique_ptr<Dataset> open_dataset(const DataSource& source, HostGroup& host, const ReaderOptions& options) {
  const auto files = find_once(source.locations, host, options);
  if (files.format != DataFormat::hdf5 && source.images.arrays.any()) {
    refuse("{}: {} is for HDF5 and NetCDF-4 files; images take --crop, --mirror, --mean and --scale",
           name_of(files.paths), array_flags(source.images.arrays).front().first);
  }
  std::unique_ptr<Dataset> data;
  if (files.format == DataFormat::lmdb) {
    data = open_lmdb(files.paths, source, host, options);
  } else if (files.format == DataFormat::hdf5) {
    data = open_hdf5(files.paths, source, host, options);
    if (images::reshapes(source.images)) require_no_targets_on_the_image(*data, name_of(files.paths));
    data = images::reshape_images(std::move(data), source, options.threads);
  } else {
    auto store = images::open_image_files(files.paths, source.images, host, fetch_for(options));
    data = images::decode_images(std::move(store), source, options.threads);
  }
  return images::normalize(std::move(data), source.images);
}

std::unique_ptr<Dataset> open_dataset(std::span<const DataSource> sources, HostGroup& host,
                                      const ReaderOptions& options) {
  expect(!sources.empty(), "a data set needs a source");
  if (sources.size() == 1) return open_dataset(sources.front(), host, options);
  std::vector<std::unique_ptr<Dataset>> parts;
  for (const auto& source : sources) {
    parts.push_back(open_dataset(source, host, options));
    if (parts.back()->size() != parts.front()->size()) {
      refuse("{} holds {} samples but {} holds {}; data sets that are read together must be equally long",
             name_of(sources.front().locations), parts.front()->size(), name_of(source.locations),
             parts.back()->size());
    }
  }
  return std::make_unique<ZippedDataset>(std::move(parts));
}

}  // namespace windlass
