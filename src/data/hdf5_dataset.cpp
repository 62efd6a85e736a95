#include <algorithm>
#include <atomic>
#include <cstring>
#include <list>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "base/portable.hpp"
#include "data/block_cache.hpp"
#include "data/data_files.hpp"
#include "data/file_rows.hpp"
#include "data/hdf5_file.hpp"
#include "data/host_sharing.hpp"
#include "data/readers.hpp"
#include "data/scratch_files.hpp"
#include "storage/staging.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

constexpr std::size_t kMaxOpenFiles = 4;

struct FileFacts {
  std::int64_t rows;
  std::int64_t chunk_rows;
  bool may_miss_values;
};

/// What opening every file tells.
struct Survey {
  std::vector<FileFacts> files;
  std::vector<ElementType> types;  // a field is u8 only if it is so in every file
};

std::vector<std::string> names_of(const std::vector<Field>& fields) {
  std::vector<std::string> names(fields.size());
  std::ranges::transform(fields, names.begin(), &Field::name);
  return names;
}

Survey survey_files(const std::vector<std::string>& paths, const std::vector<std::string>& wanted,
                    bool sample_per_file) {
  const auto lock = hdf5::lock();
  auto fields = Hdf5File(paths.front(), wanted, sample_per_file).fields();
  const auto names = names_of(fields);
  Survey survey;
  std::int64_t rows = 0;
  for (const auto& path : paths) {
    const Hdf5File file(path, names, sample_per_file);
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const auto& found = file.fields()[i];
      if (found.shape != fields[i].shape) {
        refuse("{}: '{}' has samples of shape {}, but of {} in {}", path, found.name, to_string(found.shape),
               to_string(fields[i].shape), paths.front());
      }
      if (found.type != ElementType::u8) fields[i].type = found.type;
    }
    survey.files.push_back({file.rows(), file.chunk_rows(), file.may_miss_values()});
    rows += file.rows();
    if (rows > 0) check_data_size(name_of(paths), rows, fields);
  }
  check_data_size(name_of(paths), rows, fields);
  for (const auto& field : fields) survey.types.push_back(field.type);
  return survey;
}

/// Reads whole blocks into the host's cache and copies samples from there, since a call to HDF5 costs as much as
/// copying a hundred small samples. A block holds each field's rows in turn.
class Hdf5Dataset final : public arrays::StoredArrays {
 public:
  Hdf5Dataset(std::vector<std::string> paths, std::vector<std::string> names, bool sample_per_file, HostGroup& host,
              const ReaderOptions& options)
      : paths_(std::move(paths)), copies_(paths_), names_(std::move(names)), sample_per_file_(sample_per_file) {
    Survey survey;
    host.once([&] { survey = survey_files(paths_, names_, sample_per_file_); });
    for (const auto& file : share_from_first(host, survey.files)) {
      rows_.add_file(file.rows);
      chunk_rows_ = std::max(chunk_rows_, file.chunk_rows);
      may_miss_values_ = may_miss_values_ || file.may_miss_values;
    }
    define_fields(share_from_first(host, survey.types));
    blocking_ = blocking_of(size());
    make_cache(host, options.cache_bytes);
  }

  std::int64_t size() const override { return rows_.total(); }
  const std::vector<Field>& fields() const override { return fields_; }
  Blocking blocking() const override { return blocking_; }
  std::int64_t chunks_read() const override { return chunks_read_; }
  const FileRows& file_rows() const override { return rows_; }
  bool may_miss_values() const override { return may_miss_values_; }
  Blocking blocking_of(std::int64_t samples) const override {
    return choose_blocking(samples, sample_bytes(), chunk_rows_);
  }

  void expect_reads(Range samples) const override {
    const auto block = cached_rows_;
    const auto first = rows_.find(samples.begin / block * block).file;
    const auto last = rows_.find(std::min(round_up(samples.end, block), size()) - 1).file;
    const auto lock = hdf5::lock();
    const auto begin = copies_.begin() + first;
    std::ranges::move(storage::fetch_all({begin, copies_.begin() + last + 1}), begin);
  }

  std::string locate(std::int64_t sample) const override {
    const auto place = rows_.find(sample);
    if (sample_per_file_) return paths_[place.file];
    return fmt::format("{}: row {}", paths_[place.file], place.row);
  }

  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const override {
    for (std::size_t i = 0; i < samples.size();) {
      const auto destination = [&](std::size_t field) { return arrays[field] + i * row_bytes_[field]; };
      if (!cache_) {
        read_files({samples[i], samples[i] + 1}, destination);
        ++i;
        continue;
      }
      with_block_of(samples[i], [&](Range rows, const std::byte* bytes) {
        for (; i < samples.size() && rows.begin <= samples[i] && samples[i] < rows.end; ++i) {
          for (std::size_t field = 0; field < fields_.size(); ++field) {
            const auto* row = bytes + block_offsets_[field] + (samples[i] - rows.begin) * row_bytes_[field];
            std::memcpy(destination(field), row, row_bytes_[field]);
          }
        }
      });
    }
  }

  void read_box(std::size_t field, std::int64_t row, const arrays::Box& box, std::byte* into) const override {
    constexpr std::int64_t kSmallPart = 4;
    constexpr std::int64_t kLargeRowBytes = std::int64_t{256} << 10;
    const auto& [name, shape, type] = fields_[field];
    std::int64_t values = 1;
    for (const Range range : box) values *= range.size();
    const bool wants_little =
        blocking_.block_rows == 1 && values * kSmallPart <= element_count(shape) && sample_bytes() >= kLargeRowBytes;
    if (!cache_ || wants_little) {
      const auto lock = hdf5::lock();
      const auto place = rows_.find(row);
      open(place.file).read(field, {place.row, place.row + 1}, box, type, into);
      return;
    }
    with_block_of(row, [&](Range rows, const std::byte* bytes) {
      const std::byte* sample = bytes + block_offsets_[field] + (row - rows.begin) * row_bytes_[field];
      const std::size_t run_bytes = (box.empty() ? 1 : box.back().size()) * size_of(type);
      arrays::for_each_run(shape, box, 0, [&](std::int64_t offset) {
        into = std::copy_n(sample + offset * size_of(type), run_bytes, into);
      });
    });
  }

 private:
  /// Calls `use(rows, bytes)` on the cached block that holds `row`.
  template <typename Use>
  void with_block_of(std::int64_t row, const Use& use) const {
    const auto block = row / cached_rows_;
    const auto rows = overlap({block * cached_rows_, (block + 1) * cached_rows_}, {0, size()});
    const auto fill = [&](std::byte* bytes) {
      read_files(rows, [&](std::size_t field) { return bytes + block_offsets_[field]; });
    };
    cache_->with_block(block, fill, [&](const std::byte* bytes) { use(rows, bytes); });
  }

  void define_fields(std::span<const ElementType> types) {
    const auto lock = hdf5::lock();
    fields_ = Hdf5File(paths_.front(), names_, sample_per_file_).fields();
    names_ = names_of(fields_);
    for (std::size_t field = 0; field < fields_.size(); ++field) {
      fields_[field].type = types[field];
      row_bytes_.push_back(fields_[field].sample_bytes());
    }
  }

  /// Makes a block of the cache so many rows, and returns its bytes.
  std::size_t lay_out_blocks(std::int64_t rows) {
    cached_rows_ = rows;
    block_offsets_.clear();
    std::size_t block_bytes = 0;
    for (const auto bytes : row_bytes_) {
      block_offsets_.push_back(block_bytes);
      block_bytes += round_up(rows * bytes, sizeof(float));
    }
    return block_bytes;
  }

  void make_cache(HostGroup& host, std::int64_t cache_bytes) {
    const bool all_fits = size() * sample_bytes() <= cache_bytes;
    const bool cuts_chunks = chunk_rows_ > blocking_.block_rows;
    if (cuts_chunks && cache_whole_chunks(host, cache_bytes, all_fits)) return;
    const std::size_t block_bytes = lay_out_blocks(blocking_.block_rows);
    if (!all_fits && cached_rows_ == 1) return;  // a block would be gone before its next use
    const auto blocks = ceil_div(size(), cached_rows_);
    const auto slots = std::max<std::int64_t>(1, cache_bytes / static_cast<std::int64_t>(block_bytes));
    cache_.emplace(host, blocks, all_fits ? blocks : slots, block_bytes);
  }

  /// The shuffle cuts chunks of very many rows into blocks, which it reads at different times. To decompress such a
  /// chunk once, all its rows must be kept until then. Returns whether there is room for that.
  bool cache_whole_chunks(HostGroup& host, std::int64_t cache_bytes, bool all_fits) {
    const std::size_t block_bytes = lay_out_blocks(chunk_rows_);
    const auto blocks = ceil_div(size(), chunk_rows_);
    if (all_fits) {
      cache_.emplace(host, blocks, blocks, block_bytes);
    } else if (cache_bytes == kSinglePass.cache_bytes) {
      if (std::cmp_less_equal(block_bytes, ReaderOptions{}.cache_bytes)) cache_.emplace(host, blocks, 1, block_bytes);
    } else {
      on_disk_ = share_on_disk(host, blocks * BlockCache::room_for(block_bytes));
      if (on_disk_) cache_.emplace(host, blocks, blocks, block_bytes, on_disk_.get());
    }
    return cache_.has_value();
  }

  /// Reads each field of `samples` to `destination(field)`.
  template <typename Destination>
  void read_files(Range samples, const Destination& destination) const {
    const auto lock = hdf5::lock();
    for (auto next = samples.begin; next < samples.end;) {
      const auto place = rows_.find(next);
      const auto count = std::min(samples.end, rows_.samples_of(place.file).end) - next;
      const Range rows{place.row, place.row + count};
      const auto& file = open(place.file);
      for (std::size_t field = 0; field < fields_.size(); ++field) {
        file.read(field, rows, arrays::all_of(fields_[field].shape), fields_[field].type,
                  destination(field) + (next - samples.begin) * row_bytes_[field]);
      }
      chunks_read_ += file.chunks_holding(rows);
      next += count;
    }
  }

  const Hdf5File& open(std::size_t index) const {
    const auto found = std::ranges::find(open_files_, index, &OpenFile::first);
    if (found != open_files_.end()) {
      open_files_.splice(open_files_.begin(), open_files_, found);
      return found->second;
    }
    if (open_files_.size() == kMaxOpenFiles) open_files_.pop_back();
    copies_[index] = storage::fetch(copies_[index]);
    Hdf5File file(copies_[index], names_, sample_per_file_);
    const bool same_shapes = std::ranges::equal(file.fields(), fields_, {}, &Field::shape, &Field::shape);
    if (!same_shapes || file.rows() != rows_.samples_of(index).size()) {
      refuse("{}: the file changed while it was being read", paths_[index]);
    }
    return open_files_.emplace_front(index, std::move(file)).second;
  }

  using OpenFile = std::pair<std::size_t, Hdf5File>;

  std::vector<std::string> paths_;
  mutable std::vector<std::string> copies_;  // a URL until the file has been fetched; guarded by hdf5::lock()
  std::vector<std::string> names_;
  bool sample_per_file_;
  FileRows rows_;
  std::int64_t chunk_rows_ = 0;
  bool may_miss_values_ = false;
  std::vector<Field> fields_;
  std::vector<std::size_t> row_bytes_;
  std::vector<std::size_t> block_offsets_;
  Blocking blocking_;
  std::int64_t cached_rows_ = 1;        // in one block of the cache
  std::shared_ptr<std::byte> on_disk_;  // the cache's memory, if it is there
  std::optional<BlockCache> cache_;
  mutable std::list<OpenFile> open_files_;  // the latest used first; guarded by hdf5::lock()
  mutable std::atomic<std::int64_t> chunks_read_ = 0;
};

}  // namespace

std::unique_ptr<arrays::StoredArrays> arrays::open_stored(const std::vector<std::string>& paths,
                                                          std::vector<std::string> names, bool sample_per_file,
                                                          HostGroup& host, const ReaderOptions& options) {
  return std::make_unique<Hdf5Dataset>(paths, std::move(names), sample_per_file, host, options);
}

}  // namespace windlass
