#include "data/images/view.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "data/images/codec.hpp"

namespace windlass::images {
namespace {

constexpr double kWidest = 4.0 / 3;  // the proportions of a random part, and their inverse
constexpr int kAttempts = 10;

Axis stretched(std::int64_t begin, std::int64_t length, std::int64_t to) {
  return {static_cast<double>(begin),
          static_cast<double>(length) / static_cast<double>(to),
          {begin, begin + length},
          {0, to}};
}

/// As torchvision's RandomResizedCrop.
View random_part(const ImageOptions& options, ImageSize image, RandomKey key) {
  const auto view_of = [&](std::int64_t top, std::int64_t left, ImageSize part) {
    return View{options.crop, stretched(top, part.height, options.crop.height),
                stretched(left, part.width, options.crop.width)};
  };
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const RandomKey draws = key.fork(attempt);
    const double area = height * width * std::lerp(options.least_area, 1.0F, draws.unit(0));
    const double proportions = std::pow(kWidest, 2 * draws.unit(1) - 1);
    const ImageSize part{std::llround(std::sqrt(area / proportions)), std::llround(std::sqrt(area * proportions))};
    if (part.height < 1 || part.height > image.height || part.width < 1 || part.width > image.width) continue;
    return view_of(draws.below(image.height - part.height + 1, 2), draws.below(image.width - part.width + 1, 3), part);
  }
  const ImageSize part{std::min<std::int64_t>(image.height, std::llround(width * kWidest)),
                       std::min<std::int64_t>(image.width, std::llround(height * kWidest))};
  return view_of((image.height - part.height) / 2, (image.width - part.width) / 2, part);
}

ImageSize resized(const ImageOptions& options, ImageSize image) {
  if (options.resize) return options.resize;
  auto side = options.shorter_side;
  // A net that has learnt from random parts is customarily tested on the middle 224 of 256 pixels.
  if (side == 0 && options.least_area > 0) side = std::max(options.crop.height, options.crop.width) * 8 / 7;
  if (side == 0) return image;
  const auto shorter = std::min(image.height, image.width);
  return {image.height * side / shorter, image.width * side / shorter};
}

View resized_and_cropped(const ImageOptions& options, ImageSize image, std::optional<RandomKey> key) {
  const ImageSize whole = resized(options, image);
  const ImageSize size = options.crop ? options.crop : whole;
  const auto axis = [&](std::int64_t ImageSize::* side, std::uint64_t counter) {
    const auto room = whole.*side + 2 * options.padding - size.*side;
    if (room < 0) {
      refuse("is {} pixels{}, too small for a crop of {}; give {}--resize", to_string(whole),
             whole == image ? "" : " once resized", to_string(size), whole == image ? "" : "a larger ");
    }
    const auto offset = (key ? static_cast<std::int64_t>(key->below(room + 1, counter)) : room / 2) - options.padding;
    Axis result = stretched(0, image.*side, whole.*side);
    result.start = static_cast<double>(offset) * result.step;
    result.filled = overlap({-offset, whole.*side - offset}, {0, size.*side});
    return result;
  };
  check_pixel_count(size);
  return {size, axis(&ImageSize::height, 0), axis(&ImageSize::width, 1), !options.resize || options.antialias};
}

}  // namespace

View choose_view(const ImageOptions& options, ImageSize image, std::optional<RandomKey> key) {
  View view = key && options.least_area > 0 ? random_part(options, image, key->fork("part"))
                                            : resized_and_cropped(options, image, key);
  view.mirrored = key && options.mirror && key->below(2, 2) == 1;
  return view;
}

}  // namespace windlass::images
