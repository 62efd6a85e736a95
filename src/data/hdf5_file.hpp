#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/range.hpp"
#include "base/shape.hpp"
#include "data/arrays/packing.hpp"
#include "data/arrays/stored_arrays.hpp"
#include "data/hdf5_calls.hpp"

namespace windlass {

/// Some equally long datasets of one HDF5 file, open for reading. Hold hdf5::lock() around every call.
class Hdf5File {
 public:
  /// With no names, takes every numeric dataset that has as many rows as the largest. If the file `is_one_sample`, each
  /// whole dataset is its only row.
  Hdf5File(std::string path, std::vector<std::string> names, bool is_one_sample = false);

  std::int64_t rows() const { return rows_; }
  const std::vector<Field>& fields() const { return fields_; }

  /// Whether a dataset of this name could be one more field.
  bool has_rows_of(const std::string& name) const;

  /// The most rows that a chunk of a large field spans, or 0 if none has chunks.
  std::int64_t chunk_rows() const;

  /// How many chunks of the large fields hold some of `rows`.
  std::int64_t chunks_holding(Range rows) const;

  bool may_miss_values() const;

  /// Unpacks NetCDF's variables. `box` is the part of each row to read.
  void read(std::size_t field, Range rows, const arrays::Box& box, ElementType as, std::byte* into) const;

 private:
  struct Stored {
    hdf5::Handle dataset;
    arrays::Packing packing;
    std::int64_t chunk_rows = 0;
    std::int64_t chunks_across = 0;  // that share those rows
  };

  Shape extents_of(hid_t dataset) const;
  std::vector<std::string> dataset_names() const;
  std::vector<std::string> sample_dataset_names() const;
  void add_field(const std::string& name);
  void examine_chunks(const Field& field, Stored& stored) const;
  void forget_chunks_of_small_fields();
  template <typename Result>
  Result check(Result result) const;

  std::string path_;
  bool is_one_sample_;
  hdf5::Handle file_;
  std::int64_t rows_ = 0;
  std::vector<Field> fields_;
  std::vector<Stored> stored_;
};

}  // namespace windlass
