#pragma once

#include <optional>

#include "base/random.hpp"
#include "base/range.hpp"
#include "data/image_options.hpp"

namespace windlass::images {

/// Where the rows, or the columns, of a sample come from. Pixel i of the sample covers the stretch of the image from
/// start + i * step to start + (i + 1) * step.
struct Axis {
  double start = 0;
  double step = 1;
  Range source;  // the image's pixels that may contribute
  Range filled;  // the sample's pixels that are not padding
};

/// The part of an image that a sample shows: resizing, padding and cropping in one.
struct View {
  ImageSize size;
  Axis rows;
  Axis columns;
  bool averages = true;   // shrinking takes in every pixel, as Pillow's does; else only the nearest four, as OpenCV's
  bool mirrored = false;  // after all else
};

/// With a key, crops and flips are random. Refuses an image that is too small for the crop.
/// Stored runs depend on this function: never change it.
View choose_view(const ImageOptions& options, ImageSize image, std::optional<RandomKey> key);

}  // namespace windlass::images
