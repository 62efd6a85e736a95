// 3x3x3 on C channels is 3x3 on 3 C, so volumes get the 2-D kernels, Winograd's among them. The forward pass and a
// lone weight gradient stack slices of x; the input gradient, and a weight gradient that shares its pass, those of dy.

#include "backend/cpu/conv/volume.hpp"

#include <algorithm>
#include <cstring>

#include "backend/cpu/conv/operands.hpp"

namespace windlass::cpu {
namespace {

op::Window* window_of(Op& op) {
  if (auto* conv = std::get_if<op::Conv>(&op)) return &conv->window;
  if (auto* grad = std::get_if<op::ConvInputGrad>(&op)) return &grad->window;
  auto* grad = std::get_if<op::ConvWeightGrad>(&op);
  return grad == nullptr ? nullptr : &grad->window;
}

class Stacking {
 public:
  Stacking(const Volume& volume, const Team& team, const ConvolutionBuilder& build)
      : volume_(volume),
        conv_(volume.slice),
        backward_(conv_.dx != kAbsent),
        source_(backward_ ? conv_.out : conv_.in),
        slices_(backward_ ? volume.depth_in : volume.depth_out),
        inner_(build(Operands::renumbered(volume.stacked()))),
        streams_(inner_.samples_at_once > 0),
        at_once_(streams_ ? inner_.samples_at_once : conv_.batch * slices_) {
    scratch_.reserve<std::byte>(inner_.scratch_bytes);
    stacks_ = scratch_.reserve(at_once_ * volume.kernel * source_.size(), streams_ ? team.size() : 1);
    w_ = scratch_.reserve(conv_.w == kAbsent ? 0 : volume.kernel * conv_.weights());
    dw_ = scratch_.reserve(conv_.dw == kAbsent ? 0 : volume.kernel * conv_.weights());
  }

  Kernel describe() const {
    return {.name = "stacked " + inner_.name,
            .scratch_bytes = scratch_.bytes(),
            .streamed = conv_.streamed(),
            .whole = conv_.whole(),
            .samples_at_once = streams_ ? ceil_div(at_once_, slices_) : 0};
  }

  void begin(const Frame& frame) const {
    if (const float* w = frame.at(conv_.w)) {
      for_each_kernel(frame,
                      [&](auto own, auto stacked) { std::copy_n(w + own, conv_.taps(), w_.in(frame) + stacked); });
    }
    operands_of(frame, 0).call(inner_.begin, frame);
  }

  void run(const Frame& whole) const {
    if (!streams_) {
      run_slices(whole, {0, whole.samples * slices_});
      return;
    }
    whole.team.split(whole.samples * slices_, 1, [&](Range own, int slot) {
      Frame frame = whole;
      frame.team = Team::alone(slot);
      run_slices(frame, own);
    });
  }

  void end(const Frame& frame) const {
    operands_of(frame, 0).call(inner_.end, frame);
    if (float* dw = frame.at(conv_.dw)) {
      for_each_kernel(frame,
                      [&](auto own, auto stacked) { std::copy_n(dw_.in(frame) + stacked, conv_.taps(), dw + own); });
    }
  }

 private:
  void run_slices(Frame frame, Range slices) const {
    for (std::int64_t first = slices.begin; first < slices.end; first += at_once_) {
      frame.samples = std::min(at_once_, slices.end - first);
      frame.team.split(frame.samples, 1, [&](Range own, int) {
        for (std::int64_t i = own.begin; i < own.end; ++i) {
          stack(frame, first + i, stacks_.in(frame, frame.team.first()) + i * volume_.kernel * source_.size());
        }
      });
      operands_of(frame, first).call(inner_.run, frame);
    }
  }

  /// Slices outside the volume are zeros.
  void stack(const Frame& frame, std::int64_t slice, float* to) const {
    constexpr std::int64_t kStep = 4;  // pixels are too short for a call to memcpy to pay
    const std::int64_t depth = backward_ ? volume_.depth_out : volume_.depth_in;
    const std::int64_t channels = source_.channels;
    const std::int64_t pitch = volume_.kernel * channels;
    const std::int64_t z = slice % slices_;
    for (int tap = 0; tap < volume_.kernel; ++tap, to += channels) {
      const std::int64_t read = backward_ ? z + volume_.pad - tap : z * volume_.stride - volume_.pad + tap;
      if (read < 0 || read >= depth) {
        for (std::int64_t p = 0; p < source_.pixels(); ++p) std::fill_n(to + p * pitch, channels, 0.0F);
        continue;
      }
      const float* from = frame.at(backward_ ? conv_.dy : conv_.x) + (slice / slices_ * depth + read) * source_.size();
      for (float *pixel = to, *end = to + source_.pixels() * pitch; pixel != end; pixel += pitch, from += channels) {
        std::int64_t c = 0;
        for (; c + kStep <= channels; c += kStep) std::memcpy(pixel + c, from + c, kStep * sizeof(float));
        for (; c < channels; ++c) pixel[c] = from[c];
      }
    }
  }

  Operands operands_of(const Frame& frame, std::int64_t slice) const {
    Operands operands(conv_, frame);
    using enum Operands::Role;
    for (const auto role : {x, addend, dx}) operands.advance(role, backward_ ? slice * conv_.in.size() : 0);
    for (const auto role : {y, dy}) operands.advance(role, backward_ ? 0 : slice * conv_.out.size());
    operands.replace(backward_ ? dy : x, stacks_.in(frame, frame.team.first()));
    operands.replace(w, w_.in(frame));
    operands.replace(dw, dw_.in(frame));
    return operands;
  }

  /// Calls `move(offset, stacked offset)` for each 2-D kernel of the filters.
  template <typename Move>
  void for_each_kernel(const Frame& frame, const Move& move) const {
    const std::int64_t filters = conv_.out.channels;
    const std::int64_t channels = conv_.in.channels;
    const std::int64_t depth = volume_.kernel;
    frame.team.split(filters, kElementsPerThread / (channels * depth * conv_.taps()), [&](Range own, int) {
      for (std::int64_t f = own.begin; f < own.end; ++f) {
        for (std::int64_t tap = 0; tap < depth; ++tap) {
          const std::int64_t row = backward_ ? tap * filters + f : f * depth + tap;
          for (std::int64_t c = 0; c < channels; ++c) {
            move(((f * channels + c) * depth + tap) * conv_.taps(), (row * channels + c) * conv_.taps());
          }
        }
      }
    });
  }

  Volume volume_;
  Convolution conv_;
  bool backward_;
  Image source_;
  std::int64_t slices_;  // that are written, of one volume
  Kernel inner_;
  bool streams_;
  std::int64_t at_once_;
  ScratchLayout scratch_;  // starts with the inner kernel's
  ScratchLayout::Part<float> stacks_;
  ScratchLayout::Part<float> w_;
  ScratchLayout::Part<float> dw_;
};

}  // namespace

Convolution Volume::stacked() const {
  Convolution conv = slice;
  const bool backward = conv.dx != kAbsent;
  Image& source = backward ? conv.out : conv.in;
  source = {source.height, source.width, kernel * source.channels};
  conv.batch *= backward ? depth_in : depth_out;
  return conv;
}

std::optional<Volume> describe_volume(const Graph& graph, const Node& node) {
  constexpr std::int64_t kMostElements = std::int64_t{1} << 27;  // of a stack or of the filters, for 32-bit offsets
  Node flat = node;
  op::Window* window = window_of(flat.op);
  if (window == nullptr || window->kernel.size() != 3 || window->dilations[0] != 1) return std::nullopt;
  const bool backward = node.is<op::ConvInputGrad>();
  const TensorId in = backward ? node.output(0) : node.input(0);
  const TensorId out = node.is<op::Conv>() ? node.output(0) : node.input(backward ? 0 : 1);
  const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
  Volume volume{{},
                narrow(graph[in].shape[2]),
                narrow(graph[out].shape[2]),
                narrow(window->kernel[0]),
                narrow(window->strides[0]),
                narrow(window->pads_begin[0])};
  if (backward && volume.stride != 1) return std::nullopt;

  Graph slices{graph.tensors};
  for (Shape* each : {&window->kernel, &window->strides, &window->pads_begin, &window->pads_end, &window->dilations}) {
    each->erase(each->begin());
  }
  for (const TensorId id : {in, out}) slices.tensors[id].shape.erase(slices.tensors[id].shape.begin() + 2);
  const auto slice = describe_convolution(slices, flat);
  if (!slice || slice->groups() > 1) return std::nullopt;
  if (volume.kernel * std::max({slice->in.size(), slice->out.size(), slice->weights()}) > kMostElements)
    return std::nullopt;
  volume.slice = *slice;
  return volume;
}

Kernel volume_kernel(const Volume& volume, const Team& team, const ConvolutionBuilder& build) {
  const auto driver = std::make_shared<const Stacking>(volume, team, build);
  return driven_by(driver, driver->describe());
}

}  // namespace windlass::cpu
