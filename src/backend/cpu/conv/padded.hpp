#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/cpu/conv/convolution.hpp"

namespace windlass::cpu {

/// Dense copies of a few samples, with a border of zeros, so that a patch never needs a bounds check.
class PaddedImages {
 public:
  /// `reach` is the size that patches span, border included. A kernel that reads up to `slack` floats past a patch's
  /// row always gets a copy; otherwise images that need no border are used where they lie.
  PaddedImages(Image image, Pair before, Pair reach, std::int64_t samples, int copies, ScratchLayout& scratch,
               int slack = 0)
      : image_(image),
        before_(before),
        padded_{std::max(reach.y, image.height + before.y), std::max(reach.x, image.width + before.x), image.channels},
        floats_(padded_ == image && slack == 0 ? 0 : samples * padded_.size() + slack),
        copies_(copies),
        memory_(scratch.reserve(floats_, copies)) {}

  /// The input of a forward pass or a weight gradient.
  static PaddedImages input_of(const Convolution& conv, std::int64_t samples, int copies, ScratchLayout& scratch,
                               int slack = 0) {
    const Pair reach{(conv.out.height - 1) * conv.stride.y + conv.kernel.y,
                     (conv.out.width - 1) * conv.stride.x + conv.kernel.x};
    return {conv.in, conv.pad, reach, samples, copies, scratch, slack};
  }

  const Image& shape() const { return padded_; }

  /// Once, before any `of`.
  void clear(const Frame& frame) const {
    frame.team.split(copies_, 1, [&](Range own, int) {
      for (auto copy = own.begin; copy < own.end; ++copy)
        std::fill_n(memory_.in(frame, static_cast<int>(copy)), floats_, 0.0F);
    });
  }

  const float* of(const Frame& frame, const Team& team, const float* images, Range samples) const {
    images += samples.begin * image_.size();
    if (floats_ == 0) return images;
    float* padded = memory_.in(frame, team.first());
    float* corner = padded + before_.y * padded_.row() + std::int64_t{before_.x} * image_.channels;
    team.split(samples.size() * image_.height, kElementsPerThread / image_.row(), [&](Range rows, int) {
      for (auto row = rows.begin; row < rows.end; ++row) {
        float* to = corner + row / image_.height * padded_.size() + row % image_.height * padded_.row();
        const float* from = images + row * image_.row();
        if (image_.pitch == image_.channels) {
          std::copy_n(from, image_.row(), to);
        } else {
          for (std::int64_t x = 0; x < image_.width; ++x)
            std::copy_n(from + x * image_.pitch, image_.channels, to + x * image_.channels);
        }
      }
    });
    return padded;
  }

 private:
  Image image_;
  Pair before_;
  Image padded_;
  std::int64_t floats_;
  int copies_;
  ScratchLayout::Part<float> memory_;
};

}  // namespace windlass::cpu
