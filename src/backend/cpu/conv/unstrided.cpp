// A stride of s is a stride of 1 over blocks of s x s pixels, each taken as one pixel with more channels. So 11x11 at
// stride 4 on 3 channels is 3x3 on 48, which Winograd's method can take.

#include <algorithm>
#include <cstring>

#include "backend/cpu/conv/operands.hpp"

namespace windlass::cpu {
namespace {

/// Stretches are too short for a call to memcpy to pay.
void copy_stretch(const float* from, std::int64_t length, float* to) {
  constexpr std::int64_t kStep = 4;
  if (length < kStep) {
    std::copy_n(from, length, to);
    return;
  }
  for (std::int64_t i = 0; i < length; i += kStep) {
    const std::int64_t at = std::min(i, length - kStep);
    std::memcpy(to + at, from + at, kStep * sizeof(float));
  }
}

class Unstrided {
 public:
  Unstrided(const Convolution& conv, const Team& team, const ConvolutionBuilder& build)
      : conv_(conv), blocked_(Operands::renumbered(without_stride(conv))), inner_(build(blocked_)) {
    const bool streams = inner_.samples_at_once > 0;
    samples_at_once_ = streams ? inner_.samples_at_once : conv.batch;
    const auto reserve = [&](TensorId id, std::int64_t floats, int copies) {
      return scratch_.reserve(id == kAbsent ? 0 : floats, copies);
    };
    scratch_.reserve<std::byte>(inner_.scratch_bytes);
    x_ = reserve(conv.x, samples_at_once_ * blocked_.in.size(), streams ? team.size() : 1);
    dx_ = reserve(conv.dx, samples_at_once_ * blocked_.in.size(), streams ? team.size() : 1);
    w_ = reserve(conv.w, blocked_.weights(), 1);
    dw_ = reserve(conv.dw, blocked_.weights(), 1);
    for (int i = 0; i < conv.in.channels * conv.taps(); ++i) {
      const Pair tap{i % conv.taps() / conv.kernel.x, i % conv.kernel.x};
      const int channel =
          (tap.y % conv.stride.y * conv.stride.x + tap.x % conv.stride.x) * conv.in.channels + i / conv.taps();
      filter_places_.push_back((channel * blocked_.kernel.y + tap.y / conv.stride.y) * blocked_.kernel.x +
                               tap.x / conv.stride.x);
    }
  }

  Kernel describe() const {
    return {.name = "unstrided " + inner_.name,
            .scratch_bytes = scratch_.bytes(),
            .streamed = conv_.streamed(),
            .whole = conv_.whole(),
            .samples_at_once = inner_.samples_at_once,
            .prefetches = inner_.prefetches};
  }

  void begin(const Frame& frame) const {
    if (const float* w = frame.at(conv_.w)) {
      clear_copies(frame, w_, 1);
      for_each_weight(frame, [w, blocked = w_.in(frame)](auto i, auto j) { blocked[j] = w[i]; });
    }
    operands_of(frame, 0).call(inner_.begin, frame);
  }

  void run(const Frame& whole) const {
    Frame frame = whole;
    for (std::int64_t first = 0; first < whole.samples; first += samples_at_once_) {
      frame.samples = std::min(samples_at_once_, whole.samples - first);
      if (conv_.x != kAbsent) gather_blocks(frame, first);
      operands_of(frame, first).call(inner_.run, frame);
      if (conv_.dx != kAbsent) spread_blocks(frame, first);
    }
  }

  void end(const Frame& frame) const {
    operands_of(frame, 0).call(inner_.end, frame);
    if (float* dw = frame.at(conv_.dw))
      for_each_weight(frame, [dw, blocked = dw_.in(frame)](auto i, auto j) { dw[i] = blocked[j]; });
  }

 private:
  Operands operands_of(const Frame& frame, std::int64_t sample) const {
    Operands operands(conv_, frame);
    operands.replace(Operands::x, x_.in(frame, frame.team.first()));
    operands.replace(Operands::dx, dx_.in(frame, frame.team.first()));
    operands.replace(Operands::w, w_.in(frame));
    operands.replace(Operands::dw, dw_.in(frame));
    for (const auto role : {Operands::y, Operands::dy}) operands.advance(role, sample * conv_.out.size());
    return operands;
  }

  /// Calls `move(index, blocked index)`.
  template <typename Move>
  void for_each_weight(const Frame& frame, const Move& move) const {
    const auto size = std::ssize(filter_places_);
    const std::int64_t blocked_size = blocked_.weights() / conv_.out.channels;
    frame.team.split(conv_.out.channels, kElementsPerThread / size, [&](Range filters, int) {
      for (std::int64_t f = filters.begin; f < filters.end; ++f) {
        for (std::int64_t i = 0; i < size; ++i) move(f * size + i, f * blocked_size + filter_places_[i]);
      }
    });
  }

  /// The floats of one row of a block.
  std::int64_t stretch() const { return std::int64_t{conv_.stride.x} * conv_.in.channels; }

  /// Where a row of the padded image starts in the blocks.
  std::int64_t blocked_row(std::int64_t sample, std::int64_t y) const {
    return sample * blocked_.in.size() + y / conv_.stride.y * blocked_.in.row() + y % conv_.stride.y * stretch();
  }

  void gather_blocks(const Frame& frame, std::int64_t first) const {
    const std::int64_t height = std::int64_t{blocked_.in.height} * conv_.stride.y;
    const std::int64_t length = stretch();
    const std::int64_t width = conv_.in.row();
    frame.team.split(frame.samples * height, kElementsPerThread / width, [&](Range rows, int) {
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        const std::int64_t y = row % height - conv_.pad.y;
        const std::int64_t end = y >= 0 && y < conv_.in.height ? width : 0;
        const float* from = frame.at(conv_.x) + (first + row / height) * conv_.in.size() + (end > 0 ? y * width : 0);
        float* to = x_.in(frame, frame.team.first()) + blocked_row(row / height, row % height);
        std::int64_t at = -std::int64_t{conv_.pad.x} * conv_.in.channels;
        for (int block = 0; block < blocked_.in.width; ++block, at += length, to += blocked_.in.channels) {
          if (at >= 0 && at + length <= end) {
            copy_stretch(from + at, length, to);
          } else {
            for (std::int64_t i = 0; i < length; ++i) to[i] = at + i >= 0 && at + i < end ? from[at + i] : 0;
          }
        }
      }
    });
  }

  /// Pixels past the last window have no gradient.
  void spread_blocks(const Frame& frame, std::int64_t first) const {
    const Image& image = conv_.in;
    const Pair reach{blocked_.in.height * conv_.stride.y, blocked_.in.width * conv_.stride.x};
    frame.team.split(frame.samples * image.height, kElementsPerThread / image.row(), [&](Range rows, int) {
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        const std::int64_t y = row % image.height + conv_.pad.y;
        for (int x = conv_.pad.x; x < conv_.pad.x + image.width; ++x) {
          const std::int64_t at =
              first * image.size() + row * image.row() + std::int64_t{x - conv_.pad.x} * image.channels;
          const std::int64_t source = blocked_row(row / image.height, y) + x / conv_.stride.x * blocked_.in.channels +
                                      x % conv_.stride.x * image.channels;
          const float* from = y < reach.y && x < reach.x ? dx_.in(frame, frame.team.first()) + source : nullptr;
          const float* addend = frame.at(conv_.addend);
          float* dx = frame.at(conv_.dx) + at;
          for (int c = 0; c < image.channels; ++c)
            dx[c] = (from != nullptr ? from[c] : 0) + (addend != nullptr ? addend[at + c] : 0);
        }
      }
    });
  }

  Convolution conv_;
  Convolution blocked_;
  Kernel inner_;
  std::int64_t samples_at_once_ = 0;
  ScratchLayout scratch_;  // starts with the inner kernel's
  ScratchLayout::Part<float> x_;
  ScratchLayout::Part<float> dx_;
  ScratchLayout::Part<float> w_;
  ScratchLayout::Part<float> dw_;
  std::vector<int> filter_places_;  // of each weight of a filter, in the blocked filter
};

}  // namespace

Convolution without_stride(const Convolution& conv) {
  Convolution blocked = conv;
  blocked.kernel = {ceil_div(conv.kernel.y, conv.stride.y), ceil_div(conv.kernel.x, conv.stride.x)};
  blocked.in = {conv.out.height + blocked.kernel.y - 1, conv.out.width + blocked.kernel.x - 1,
                conv.stride.y * conv.stride.x * conv.in.channels};
  blocked.stride = {1, 1};
  blocked.pad = {};
  blocked.addend = kAbsent;
  return blocked;
}

Kernel unstrided_kernel(const Convolution& conv, const Team& team, const ConvolutionBuilder& build) {
  const auto driver = std::make_shared<const Unstrided>(conv, team, build);
  return driven_by(driver, driver->describe());
}

}  // namespace windlass::cpu
