#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/shape.hpp"

namespace windlass::testing {

struct Samples {
  Shape shape;  // of one sample
  std::vector<float> data;
  std::vector<float> labels;
};

inline constexpr int kClasses = 4;
inline const Shape kImageShape{1, 8, 8};

/// Noisy images in which the label, `i % kClasses` unless sorted, brightens one band of rows.
Samples banded_images(std::int64_t count, bool sorted_by_label = false, std::uint64_t seed = 1);

/// Writes the datasets `data` and `label`, compressed in chunks if `chunk_rows` is given.
void write_hdf5(const std::filesystem::path& file, const Samples& samples, std::int64_t chunk_rows = 0);

}  // namespace windlass::testing
