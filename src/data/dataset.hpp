#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/host_group.hpp"
#include "base/random.hpp"
#include "base/range.hpp"
#include "base/shape.hpp"
#include "data/blocking.hpp"
#include "data/image_options.hpp"

namespace windlass {

/// Numbered samples that all have the same fields. Any thread may call any method.
class Dataset {
 public:
  virtual ~Dataset() = default;

  /// At least 1.
  virtual std::int64_t size() const = 0;

  /// Each is u8 or f32.
  virtual const std::vector<Field>& fields() const = 0;

  /// Fills `arrays[f]` with field f of `samples`, one after another. Throws InputError for damaged data.
  virtual void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const = 0;

  /// Likewise, for samples at these places in the global stream, from which their random crops and flips follow.
  virtual void read_at(std::span<const std::int64_t> samples, std::span<const std::int64_t> /*positions*/,
                       std::span<std::byte* const> arrays) const {
    read(samples, arrays);
  }

  /// Whether a sample's values depend on its position, so that one reading of it cannot stand for another.
  virtual bool is_augmented() const { return false; }

  /// What identifies a sample in predictions: its key, its file's name or its number.
  virtual std::string id(std::int64_t sample) const { return std::to_string(sample); }

  /// Names a sample in a message: `train.h5: row 7` or `train_lmdb: key "00000007"`.
  virtual std::string locate(std::int64_t sample) const = 0;

  /// The groups of rows that are cheap to read together.
  virtual Blocking blocking() const { return choose_blocking(size(), sample_bytes(), 0); }

  /// Announces that this worker will read these samples, so that remote files that hold them are fetched now.
  virtual void expect_reads(Range /*samples*/) const {}

  /// How many stored chunks this worker has read and decompressed. Those of small fields, like labels, do not count.
  virtual std::int64_t chunks_read() const { return 0; }

  /// Of all fields together.
  std::int64_t sample_bytes() const;
};

/// What a net will do with a source's first field, and expects of it.
struct NetInput {
  ImageSize crop;             // the net takes such a crop itself, but a reader that gains by it may do so first
  bool mean_image = false;    // the net subtracts an image before it crops, so whole images suit it best
  std::int64_t channels = 0;  // 1 or 3 if it says what encoded images are decoded to
  Shape declared;             // encoded images are fitted to this [C, H, W], if it is given
};

/// Files of one kind, whose samples follow one another, and the fields to take from them.
struct DataSource {
  /// Each is an LMDB (its folder or file), an HDF5 file, a text file that lists such, or a glob; or else a folder of
  /// images or of class folders, or a text file of `file label` lines.
  std::vector<std::string> locations;

  /// HDF5: the datasets' names. LMDB: names for the Datum's data [C, H, W] and, if wanted, its label [].
  /// With none given, all that there are.
  std::vector<std::string> fields;

  /// Follows `fields` if the data has it, and is left out if not.
  std::string optional_label;

  ImageOptions images;
  NetInput net;

  /// Seeds the random crops and flips of training. Without it, nothing is random.
  std::optional<RandomKey> augmentation;

  /// For what a file marks as missing. After normalisation, 0 is the channel's mean.
  float missing_value = 0;
};

struct ReaderOptions {
  /// The most decoded HDF5 data that a host keeps for one source. It never changes the order of samples.
  /// It should hold two windows, since the workers do not all leave one at the same moment.
  std::int64_t cache_bytes = 2 * kWindowBytes;

  /// How many threads decode the images of one read, the caller's included.
  int threads = 1;

  /// Whether each worker reads one stretch of the data. A host then fetches only the remote HDF5 files that it needs.
  bool in_stretches = false;
};

/// For one pass in file order, which needs to keep only the current block.
inline constexpr ReaderOptions kSinglePass{.cache_bytes = 0};

/// Collective over `host`, which must outlive the result and is not called again.
/// Unsigned bytes stay u8, and every other number becomes f32. So do labels: a Datum's, an HDF5 dataset with one value
/// per sample, and one with "label" in its name.
std::unique_ptr<Dataset> open_dataset(const DataSource& source, HostGroup& host, const ReaderOptions& options = {});

/// The same for several sources of equal length: sample i has the fields of sample i of each, in order.
std::unique_ptr<Dataset> open_dataset(std::span<const DataSource> sources, HostGroup& host,
                                      const ReaderOptions& options = {});

}  // namespace windlass
