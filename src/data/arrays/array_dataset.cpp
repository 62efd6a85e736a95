#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <cstring>

#include "base/fail.hpp"
#include "data/arrays/array_plan.hpp"
#include "data/data_files.hpp"
#include "data/hdf5_file.hpp"
#include "data/readers.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace arrays {
namespace {

/// Where a sample's patch lies, and which of the grid's axes are flipped: a bit for each.
struct Cut {
  Box patch;
  std::uint64_t flipped = 0;
};

/// Writes an input's values in order, each normalised as its channel is.
class Filler {
 public:
  Filler(const Input& input, float missing, bool masks, float* out)
      : normalization_(input.normalization),
        values_per_channel_(element_count(input.field.shape) / std::ssize(normalization_.means)),
        missing_(missing),
        masks_(masks),
        out_(out) {}

  template <typename Stored>
  void add_run(const Stored* run, std::int64_t count, bool backwards, bool validity) {
    float* const out = out_ + written_;
    backwards ? std::reverse_copy(run, run + count, out) : std::copy(run, run + count, out);
    if (validity) {
      for (float& value : std::span(out, count)) value = std::isnan(value) ? 0 : 1;
    } else if (masks_) {
      std::replace_if(
          out, out + count, [](float value) { return std::isnan(value); }, std::bit_cast<float>(kMissingBits));
    }
    for (const std::int64_t end = written_ + count; written_ < end;) {
      const std::int64_t channel = written_ / values_per_channel_;
      const std::int64_t length = std::min(end, (channel + 1) * values_per_channel_) - written_;
      const float mean = normalization_.means[channel];
      const float deviation = normalization_.deviations[channel];
      const float missing = missing_;
      for (float& value : std::span(out_ + written_, length)) {
        value = is_missing(value) ? missing : (value - mean) / deviation;
      }
      written_ += length;
    }
  }

 private:
  const Normalization& normalization_;
  std::int64_t values_per_channel_;
  float missing_;
  bool masks_;
  float* out_;
  std::int64_t written_ = 0;
};

/// Sorted as text, step_10 comes before step_2. But 0.25 rightly comes before 0.5.
void require_order_of_numbers(const std::vector<std::string>& paths) {
  const auto comes_later = [](const std::string& a, const std::string& b) {
    const std::string_view shared(a.begin(), std::ranges::mismatch(a, b).in1);
    const auto point = shared.find_last_not_of("0123456789");
    const bool in_fraction = point > 0 && point < shared.size() && shared[point] == '.' &&
                             std::isdigit(static_cast<unsigned char>(shared[point - 1])) != 0;
    return !in_fraction && strverscmp(a.c_str(), b.c_str()) > 0;
  };
  const auto wrong = std::ranges::adjacent_find(paths, comes_later);
  if (wrong == paths.end() || !std::ranges::is_sorted(paths)) return;
  refuse("{} comes before {} in the series; give the files in a list, in their order, as `ls -v` writes it", wrong[0],
         wrong[1]);
}

/// Samples that are put together from parts of stored rows.
class ArrayDataset final : public Dataset {
 public:
  ArrayDataset(std::unique_ptr<StoredArrays> stored, ArrayPlan plan, const std::vector<std::string>& paths,
               const DataSource& source)
      : stored_(std::move(stored)),
        plan_(std::move(plan)),
        augmentation_(source.augmentation),
        missing_(source.missing_value) {
    for (const Input& input : plan_.inputs) {
      fields_.push_back(input.field);
      masks_ = masks_ || std::ranges::any_of(input.pieces, &Piece::validity);
    }
    // Files may be unrelated runs, so a sample never spans two; but files of one sample each can only be one series.
    const FileRows& files = stored_->file_rows();
    if (source.images.arrays.sample_per_file) {
      if (plan_.steps.size() > 1) require_order_of_numbers(paths);
      file_names_ = paths;
      add_series({0, files.total()});
    } else {
      for (std::size_t file = 0; file < paths.size(); ++file) add_series(files.samples_of(file));
    }
    if (size() == 0) refuse("{}: has no series of the {} steps that --bind spans", name_of(paths), plan_.steps.size());
    check_data_size(name_of(paths), size(), fields_);
  }

  std::int64_t size() const override { return series_.total(); }
  const std::vector<Field>& fields() const override { return fields_; }
  bool is_augmented() const override {
    return augmentation_ && (plan_.patch != plan_.grid || !plan_.flippable.empty());
  }
  std::string locate(std::int64_t sample) const override { return stored_->locate(row_of(sample)); }
  Blocking blocking() const override { return stored_->blocking_of(size()); }
  std::int64_t chunks_read() const override { return stored_->chunks_read(); }

  void expect_reads(Range samples) const override {
    stored_->expect_reads({row_of(samples.begin) + plan_.steps.begin, row_of(samples.end - 1) + plan_.steps.end});
  }

  std::string id(std::int64_t sample) const override {
    return file_names_.empty() ? std::to_string(row_of(sample)) : storage::file_name(file_names_[row_of(sample)]);
  }

  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const override {
    read_at(samples, samples, arrays);
  }

  void read_at(std::span<const std::int64_t> samples, std::span<const std::int64_t> positions,
               std::span<std::byte* const> arrays) const override {
    std::vector<float> room;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const Cut cut = cut_at(positions[i]);
      const std::int64_t row = row_of(samples[i]);
      for (std::size_t field = 0; field < fields_.size(); ++field) {
        const Input& input = plan_.inputs[field];
        Filler filler(input, missing_, masks_,
                      reinterpret_cast<float*>(arrays[field] + i * input.field.sample_bytes()));
        for (const Piece& piece : input.pieces) add_piece(piece, row, input.on_the_grid ? cut : Cut{}, room, filler);
      }
    }
  }

 private:
  void add_series(Range rows) {
    first_rows_.push_back(rows.begin - plan_.steps.begin);
    series_.add_file(std::max<std::int64_t>(rows.size() - (plan_.steps.size() - 1), 0));
  }

  std::int64_t row_of(std::int64_t sample) const {
    const auto place = series_.find(sample);
    return first_rows_[place.file] + place.row;
  }

  Cut cut_at(std::int64_t position) const {
    const RandomKey key = augmentation_.value_or(RandomKey{}).fork(position);
    Cut cut;
    for (std::size_t axis = 0; axis < plan_.grid.size(); ++axis) {
      const std::int64_t slack = plan_.grid[axis] - plan_.patch[axis];
      const auto begin = augmentation_ ? static_cast<std::int64_t>(key.below(slack + 1, 2 * axis)) : slack / 2;
      cut.patch.push_back({begin, begin + plan_.patch[axis]});
    }
    for (const std::size_t axis : plan_.flippable) {
      if (augmentation_) cut.flipped |= key.below(2, 2 * axis + 1) << axis;
    }
    return cut;
  }

  void add_piece(const Piece& piece, std::int64_t row, const Cut& cut, std::vector<float>& room, Filler& filler) const {
    Box box = piece.box;
    const std::size_t first_cut = box.size() - cut.patch.size();
    Shape shape;
    for (std::size_t axis = 0; axis < box.size(); ++axis) {
      if (axis >= first_cut) {
        const Range part = cut.patch[axis - first_cut];
        box[axis] = {box[axis].begin + part.begin, box[axis].begin + part.end};
      }
      shape.push_back(box[axis].size());
    }
    room.resize(std::max<std::size_t>(room.size(), element_count(shape)));
    stored_->read_box(piece.stored, row + piece.steps_later, box, reinterpret_cast<std::byte*>(room.data()));

    const std::uint64_t flipped = cut.flipped << first_cut;
    const auto add_all = [&](const auto* values) {
      if (flipped == 0) {
        filler.add_run(values, element_count(shape), false, piece.validity);
        return;
      }
      const bool backwards = (flipped >> (shape.size() - 1)) != 0;
      for_each_run(shape, all_of(shape), flipped, [&](std::int64_t offset) {
        filler.add_run(values + offset, shape.back(), backwards, piece.validity);
      });
    };
    stored_->fields()[piece.stored].type == ElementType::u8
        ? add_all(reinterpret_cast<const std::uint8_t*>(room.data()))
        : add_all(room.data());
  }

  std::unique_ptr<StoredArrays> stored_;
  ArrayPlan plan_;
  std::optional<RandomKey> augmentation_;
  float missing_;
  bool masks_ = false;  // a `valid:` mask is bound, so a plain NaN is missing rather than a fault
  std::vector<Field> fields_;
  FileRows series_;                       // numbers the samples
  std::vector<std::int64_t> first_rows_;  // by series: the row of its first sample
  std::vector<std::string> file_names_;   // if each is a row
};

/// A test net may lack inputs that training has, so only training can tell a misspelt name.
void require_known_inputs(const DataSource& source) {
  const auto require = [&](std::string_view flag, const std::string& text, const std::string& input) {
    if (std::ranges::count(source.fields, input) > 0) return;
    refuse("{} {}: the net has no input or target '{}'; it has {}", flag, text, input, fmt::join(source.fields, ", "));
  };
  for (const auto& text : source.images.arrays.bindings) require("--bind", text, parse_binding(text).input);
  for (const auto& text : source.images.arrays.normalizations) {
    require("--normalize", text, parse_normalization(text).input);
  }
}

/// The source's fields, and its optional label if the data has one.
std::vector<std::string> names_to_read(const std::string& path, const DataSource& source) {
  auto names = source.fields;
  if (source.optional_label.empty()) return names;
  const ArrayOptions& options = source.images.arrays;
  const auto lock = hdf5::lock();
  const Hdf5File file(path, datasets_of(bindings_of(names, options)), options.sample_per_file);
  const auto parts = bindings_of({source.optional_label}, options);
  const auto is_there = [&](const Binding& part) { return part.steps_later == 0 && file.has_rows_of(part.dataset); };
  if (std::ranges::all_of(parts, is_there)) names.push_back(source.optional_label);
  return names;
}

}  // namespace
}  // namespace arrays

std::unique_ptr<Dataset> open_hdf5(const std::vector<std::string>& paths, const DataSource& source, HostGroup& host,
                                   const ReaderOptions& options) {
  using namespace arrays;
  const ArrayOptions& asked = source.images.arrays;
  if (source.augmentation) require_known_inputs(source);
  const auto names = names_to_read(paths.front(), source);
  auto bindings = bindings_of(names, asked);
  auto stored = open_stored(paths, asked.any() ? datasets_of(bindings) : names, asked.sample_per_file, host, options);
  if (!asked.any() && !stored->may_miss_values()) return stored;
  if (bindings.empty()) {
    for (const Field& field : stored->fields()) bindings.push_back({.input = field.name, .dataset = field.name});
  }
  ArrayPlan plan = plan_arrays(bindings, stored->fields(), asked, paths.front());
  return std::make_unique<ArrayDataset>(std::move(stored), std::move(plan), paths, source);
}

}  // namespace windlass
