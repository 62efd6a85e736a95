#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "base/fail.hpp"
#include "data/data_files.hpp"
#include "data/datum.hpp"
#include "data/file_rows.hpp"
#include "data/host_sharing.hpp"
#include "data/lmdb_file.hpp"
#include "data/readers.hpp"

namespace windlass {
namespace {

Shape shape_of(const Datum& datum) { return {datum.shape.begin(), datum.shape.end()}; }

class LmdbDataset final : public Dataset {
 public:
  LmdbDataset(const std::vector<std::string>& paths, std::vector<std::string> names, HostGroup& host) {
    if (names.empty()) names = {"data", "label"};
    if (names.size() > 2) {
      refuse("{}: {} fields are wanted, but an LMDB has only data and a label", name_of(paths), names.size());
    }
    // The first member goes ahead, so that all share any error.
    host.once([&] { open(paths); });
    if (files_.empty()) open(paths);

    places_ = shared_array<std::uint64_t>(host, size());
    host.once([&] {
      for (std::size_t file = 0; file < files_.size(); ++file) {
        files_[file].index(places_.subspan(rows_.samples_of(file).begin, files_[file].size()));
      }
      define_fields(names);
      check_odd_sizes();
    });
    if (fields_.empty()) define_fields(names);
  }

  std::int64_t size() const override { return rows_.total(); }
  const std::vector<Field>& fields() const override { return fields_; }

  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const override {
    const auto row_bytes = fields_.front().sample_bytes();
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const std::span row(arrays[0] + i * row_bytes, row_bytes);
      const auto datum = parse_like_first(samples[i], row);
      if (!datum.bytes.empty()) std::memcpy(row.data(), datum.bytes.data(), row.size());
      if (arrays.size() > 1) reinterpret_cast<float*>(arrays[1])[i] = static_cast<float>(datum.label);
    }
  }

  std::string locate(std::int64_t sample) const override {
    return fmt::format("{}: key {:?}", file_of(sample).path(), record(sample).key);
  }

 private:
  void open(const std::vector<std::string>& paths) {
    for (const auto& path : paths) rows_.add_file(files_.emplace_back(path).size());
    check_data_size(name_of(paths), size(), {});
  }

  void define_fields(const std::vector<std::string>& names) {
    first_ = parse(0, {});
    fields_ = {{names[0], shape_of(first_), first_.type()}};
    if (names.size() > 1) fields_.push_back({names[1], {}, ElementType::f32});
    check_data_size(locate(0), size(), fields_);
    if (std::cmp_not_equal(first_.value_count(), element_count(fields_[0].shape))) {
      refuse("{}: has the shape {} but holds {} values", locate(0), to_string(fields_[0].shape), first_.value_count());
    }
  }

  /// Finds most bad records before training starts, without reading the values of the good ones.
  void check_odd_sizes() const {
    constexpr std::int64_t kLabelBytes = 11;  // by which good records may differ
    const auto usual = std::ssize(record(0).value);
    for (std::int64_t sample = 1; sample < size(); ++sample) {
      if (std::abs(std::ssize(record(sample).value) - usual) > kLabelBytes) parse_like_first(sample, {});
    }
  }

  const LmdbFile& file_of(std::int64_t sample) const { return files_[rows_.find(sample).file]; }
  LmdbFile::Record record(std::int64_t sample) const { return file_of(sample).record_at(places_[sample]); }

  Datum parse(std::int64_t sample, std::span<std::byte> floats) const {
    const auto datum = parse_datum(record(sample).value, floats);
    if (!datum) refuse("{}: the record is damaged, or is not a Caffe Datum", locate(sample));
    if (datum->encoded) refuse("{}: encoded images are not supported; store raw pixels", locate(sample));
    return *datum;
  }

  Datum parse_like_first(std::int64_t sample, std::span<std::byte> floats) const {
    const auto datum = parse(sample, floats);
    if (datum.shape != first_.shape || datum.type() != first_.type() || datum.value_count() != first_.value_count()) {
      const auto describe = [](const Datum& it) {
        return fmt::format("{} {} values of shape {}", it.value_count(), to_string(it.type()), to_string(shape_of(it)));
      };
      refuse("{}: holds {}, but the first record holds {}", locate(sample), describe(datum), describe(first_));
    }
    return datum;
  }

  std::deque<LmdbFile> files_;
  FileRows rows_;
  std::span<std::uint64_t> places_;  // of each sample in its file; shared by the host
  Datum first_;
  std::vector<Field> fields_;
};

}  // namespace

std::unique_ptr<Dataset> open_lmdb(const std::vector<std::string>& paths, const std::vector<std::string>& fields,
                                   HostGroup& host) {
  return std::make_unique<LmdbDataset>(paths, fields, host);
}

}  // namespace windlass
