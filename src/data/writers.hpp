#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/dataset.hpp"

// All writers stream, never overwrite, and put nothing at `location` until it is complete.
namespace windlass {

/// Writes a folder that Caffe reads.
class LmdbWriter {
 public:
  virtual ~LmdbWriter() = default;

  /// Adds a record under Caffe's key: its number and, if there is one, `_name`.
  virtual void append(std::string_view record, std::string_view name = {}) = 0;

  /// Any `classes` go into classes.txt, one on a line.
  virtual void publish(const std::vector<std::string>& classes = {}) = 0;
};

std::unique_ptr<LmdbWriter> create_lmdb(const std::string& location, std::int64_t most_records);

/// `data` has an image of at most three dimensions and, optionally, a whole-number label.
void write_lmdb(const Dataset& data, const std::string& location);

struct Hdf5Layout {
  std::int64_t chunk_rows = 0;  // 0: no chunks or, with gzip, chunks of about 256 KiB
  int gzip_level = 0;           // 0 for none, or up to 9
};

/// What an HDF5 file will hold: one dataset for each field, under its name.
struct Hdf5Contents {
  std::vector<Field> fields;
  std::int64_t rows = 0;
  bool may_be_fewer = false;  // which needs chunks
  bool has_ids = false;       // as the text dataset `id`
};

class Hdf5Writer {
 public:
  virtual ~Hdf5Writer() = default;

  /// Append a multiple of this many rows at a time, so that each chunk is compressed once.
  virtual std::int64_t grain() const = 0;

  /// `arrays[f]` holds field f of the rows.
  virtual void append(std::int64_t rows, std::span<const void* const> arrays,
                      std::span<const std::string> ids = {}) = 0;

  /// Any `classes` become the text dataset `classes`.
  virtual void publish(const std::vector<std::string>& classes = {}) = 0;
};

std::unique_ptr<Hdf5Writer> create_hdf5(const std::string& location, Hdf5Contents contents, Hdf5Layout layout = {});

void write_hdf5(const Dataset& data, const std::string& location, Hdf5Layout layout = {});

/// In lower case, with its dot; empty if there is none.
std::string extension_of(const std::string& location);
bool has_hdf5_extension(const std::string& location);

}  // namespace windlass
