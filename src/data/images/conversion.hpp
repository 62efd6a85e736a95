#pragma once

#include <cstdint>

#include "data/convert.hpp"
#include "data/images/image_store.hpp"
#include "data/mean_image.hpp"

namespace windlass::images {

/// Writes the job's output, adds each image to `mean` unless that is null, and returns their number.
std::int64_t convert(const ImageStore& store, const Conversion& job, MeanImage* mean);

}  // namespace windlass::images
