#pragma once

#include <hdf5.h>

namespace windlass::hdf5 {

/// Makes these file access properties open a URL, read only, and fetch just the parts that HDF5 asks for. That suits a
/// look at a file's datasets, not reading them. Negative on failure.
herr_t read_in_ranges(hid_t access);

}  // namespace windlass::hdf5
