#include <cstring>

#include "base/fail.hpp"
#include "data/images/image_dataset.hpp"
#include "data/lmdb_records.hpp"
#include "data/readers.hpp"
#include "data/red_first.hpp"

namespace windlass {
namespace {

constexpr std::size_t kPrefetchedBytes = 4096;

Shape shape_of(const Datum& datum) { return {datum.shape.begin(), datum.shape.end()}; }

/// Records that are all raw arrays of one shape.
class LmdbDataset final : public Dataset {
 public:
  LmdbDataset(std::unique_ptr<LmdbRecords> records, const DataSource& source)
      : records_(std::move(records)), first_(records_->datum(0)) {
    const auto names = image_and_label_names(source, locate(0), true);
    fields_ = {{names[0], shape_of(first_), first_.type()}};
    if (names.size() > 1) fields_.push_back({names[1], {}, ElementType::f32});
    check_data_size(locate(0), size(), fields_);
    if (std::cmp_not_equal(first_.value_count(), element_count(fields_[0].shape))) {
      refuse("{}: has the shape {} but holds {} values", locate(0), to_string(fields_[0].shape), first_.value_count());
    }
    if (const auto irregular = records_->irregular_sample()) parse_like_first(*irregular, {});
  }

  std::int64_t size() const override { return records_->size(); }
  const std::vector<Field>& fields() const override { return fields_; }
  std::string id(std::int64_t sample) const override { return records_->id(sample); }
  std::string locate(std::int64_t sample) const override { return records_->locate(sample); }

  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const override {
    const auto row_bytes = fields_.front().sample_bytes();
    // Small records lie far apart, and would each wait for memory three times: for the node, the header and the label.
    for (const std::int64_t sample : samples) records_->prefetch(sample, 1);
    for (std::size_t i = 0; i < samples.size(); ++i) {
      if (i + 1 < samples.size()) records_->prefetch(samples[i + 1], kPrefetchedBytes);
      const std::span row(arrays[0] + i * row_bytes, row_bytes);
      const auto datum = parse_like_first(samples[i], row);
      if (!datum.bytes.empty()) std::memcpy(row.data(), datum.bytes.data(), row.size());
      if (arrays.size() > 1) reinterpret_cast<float*>(arrays[1])[i] = static_cast<float>(datum.label);
    }
  }

 private:
  Datum parse_like_first(std::int64_t sample, std::span<std::byte> floats) const {
    const auto datum = records_->datum(sample, floats);
    if (!datum.is_like(first_)) {
      const auto describe = [](const Datum& it) {
        if (it.encoded) return std::string("an encoded image");
        return fmt::format("{} {} values of shape {}", it.value_count(), to_string(it.type()), to_string(shape_of(it)));
      };
      refuse("{}: holds {}, but the first record holds {}", locate(sample), describe(datum), describe(first_));
    }
    return datum;
  }

  std::unique_ptr<LmdbRecords> records_;
  Datum first_;
  std::vector<Field> fields_;
};

}  // namespace

std::unique_ptr<Dataset> open_lmdb(const std::vector<std::string>& paths, const DataSource& source, HostGroup& host,
                                   const ReaderOptions& options) {
  DataSource fitted = source;
  if (are_red_first(paths)) fitted.images.channels = from_red_first(fitted.images.channels);
  auto records = std::make_unique<LmdbRecords>(paths, host);
  const bool reshaped = images::reshapes(fitted.images) || fitted.net.crop;
  if (records->holds_assorted_images() && (reshaped || records->datum(*records->irregular_sample()).encoded)) {
    return images::decode_images(std::move(records), fitted, options.threads);
  }
  return images::reshape_images(std::make_unique<LmdbDataset>(std::move(records), fitted), fitted, options.threads);
}

}  // namespace windlass
