#include "samples.hpp"

#include <gtest/gtest.h>
#include <hdf5.h>

#include "base/random.hpp"

namespace windlass::testing {
namespace {

void write_array(hid_t file, const char* name, const std::vector<float>& values, const Shape& sample_shape,
                 std::int64_t chunk_rows) {
  std::vector<hsize_t> extents{values.size() / element_count(sample_shape)};
  extents.insert(extents.end(), sample_shape.begin(), sample_shape.end());
  const int rank = static_cast<int>(extents.size());
  const hid_t space = H5Screate_simple(rank, extents.data(), nullptr);
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  if (chunk_rows > 0) {
    extents[0] = chunk_rows;
    H5Pset_chunk(creation, rank, extents.data());
    H5Pset_deflate(creation, 1);
  }
  const hid_t array = H5Dcreate2(file, name, H5T_IEEE_F32LE, space, H5P_DEFAULT, creation, H5P_DEFAULT);
  EXPECT_GE(H5Dwrite(array, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), 0);
  H5Dclose(array);
  H5Pclose(creation);
  H5Sclose(space);
}

}  // namespace

Samples banded_images(std::int64_t count, bool sorted_by_label, std::uint64_t seed) {
  Samples samples{.shape = kImageShape};
  const std::int64_t pixels = element_count(kImageShape);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t label = sorted_by_label ? i * kClasses / count : i % kClasses;
    samples.labels.push_back(static_cast<float>(label));
    const RandomKey noise = RandomKey{seed}.fork(i);
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      samples.data.push_back(2 * noise.unit(pixel) - 1 + (pixel * kClasses / pixels == label ? 0.5F : 0));
    }
  }
  return samples;
}

void write_hdf5(const std::filesystem::path& file, const Samples& samples, std::int64_t chunk_rows) {
  const hid_t handle = H5Fcreate(file.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  write_array(handle, "data", samples.data, samples.shape, chunk_rows);
  write_array(handle, "label", samples.labels, {}, chunk_rows);
  EXPECT_GE(H5Fclose(handle), 0);
}

}  // namespace windlass::testing
