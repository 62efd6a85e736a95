#pragma once

#include <cstdint>
#include <string>

#include "data/dataset.hpp"

// Both writers stream, never overwrite, and put nothing at `location` until it is complete.
namespace windlass {

/// A folder that Caffe reads. `data` has an image of at most three dimensions and, optionally, a whole-number label.
void write_lmdb(const Dataset& data, const std::string& location);

struct Hdf5Layout {
  std::int64_t chunk_rows = 0;  // 0: no chunks or, with gzip, chunks of about 256 KiB
  int gzip_level = 0;           // 0 for none, or up to 9
};

/// One dataset for each field, under its name.
void write_hdf5(const Dataset& data, const std::string& location, Hdf5Layout layout = {});

}  // namespace windlass
