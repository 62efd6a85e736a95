// Convolution as a matrix product whose rows are the image's patches, read where they lie.

#include <algorithm>
#include <memory>

#include "backend/cpu/conv/convolution.hpp"
#include "backend/cpu/conv/filters.hpp"
#include "backend/cpu/conv/padded.hpp"

namespace windlass::cpu {
namespace {

constexpr std::int64_t kPixelsPerPassOverWeights = 192;
constexpr std::int64_t kSourceFloatsInCache = 32768;

/// What the forward and backward drivers share.
struct Direct {
  Direct(const Convolution& convolution, const Team& team, bool backward)
      : conv(convolution),
        filters(conv, backward),
        columns(backward ? conv.in.channels : conv.out.channels),
        panels(multiply.panels(columns)),
        packed_floats(filters.rows() * round_up<std::int64_t>(columns, multiply.lanes)),
        group(std::min(conv.batch, ceil_div(kPixelsPerPassOverWeights, conv.out.pixels()))),
        streams(streams_samples(conv, conv.weights(), team)),
        copies(streams ? team.size() : 1) {}

  /// Packed filters lie as [panel][tap][source channel][panel.width]. Calls `move(panel, some, offset, tap_step)`.
  template <typename Move>
  void for_each_filter_piece(const Frame& frame, const Move& move) const {
    frame.team.split(filters.piece_count(panels), 4, [&](Range own, int) {
      for (std::int64_t i = own.begin; i < own.end; ++i) {
        const auto [panel, some] = filters.piece(panels, i);
        move(panel, some, panel.first * filters.rows() + some.begin * panel.width,
             std::int64_t{filters.sources()} * panel.width);
      }
    });
  }

  Convolution conv;
  FilterView filters;
  std::int64_t columns;
  Multiplier multiply = multiplier(lanes_for(columns));
  std::vector<Panel> panels;
  std::int64_t packed_floats;
  std::int64_t group;  // samples at once
  bool streams;
  int copies;
  ScratchLayout scratch;
};

/// The forward pass, or the input gradient. With a stride, the pixels of dx fall into classes that each use their own
/// subset of the taps, so each class is a small convolution of its own.
class DirectImages : public Direct {
 public:
  DirectImages(const Convolution& convolution, const Team& team)
      : Direct(convolution, team, convolution.dx != kAbsent),
        backward_(conv.dx != kAbsent),
        source_(backward_ ? padded_gradient() : PaddedImages::input_of(conv, group, copies, scratch)),
        packed_(scratch.reserve(packed_floats)) {
    if (!backward_) {
      add_class(filters.tap_class({}), {}, {1, 1},
                [&](int y, int x) { return Pair{y * conv.stride.y, x * conv.stride.x}; });
      return;
    }
    for (int y = 0; y < conv.stride.y; ++y) {
      for (int x = 0; x < conv.stride.x; ++x) add_backward_class({y, x});
    }
  }

  void begin(const Frame& frame) const {
    source_.clear(frame);
    for_each_filter_piece(frame, [&](const Panel& panel, Range some, std::int64_t offset, std::int64_t tap_step) {
      filters.pack(frame.at(conv.w), panel, some, packed_.in(frame) + offset, tap_step);
    });
  }

  void run(const Frame& frame) const {
    for (std::int64_t n = 0; n < frame.samples; n += group) {
      const Range samples{n, std::min(n + group, frame.samples)};
      const float* source = source_.of(frame, frame.team, frame.at(backward_ ? conv.dy : conv.x), samples);
      for (const PixelClass& pixels : classes_) {
        const std::int64_t rows = std::ssize(pixels.patches) / group * samples.size();
        frame.team.split(rows, kRowMultiple, [&](Range own, int) { convolve(frame, pixels, source, n, own); });
      }
    }
  }

 private:
  struct PixelClass {
    FilterView::TapClass taps;
    std::vector<std::int32_t> patches;  // for a whole group of samples
    std::vector<std::int32_t> pixels;
  };

  const Image& target() const { return backward_ ? conv.in : conv.out; }
  Pair gradient_border() const { return {(conv.kernel.y - 1) / conv.stride.y, (conv.kernel.x - 1) / conv.stride.x}; }

  PaddedImages padded_gradient() {
    const Pair before = gradient_border();
    const Pair reach{before.y + (conv.in.height - 1 + conv.pad.y) / conv.stride.y + 1,
                     before.x + (conv.in.width - 1 + conv.pad.x) / conv.stride.x + 1};
    return {conv.out, before, reach, group, copies, scratch};
  }

  void add_backward_class(Pair first) {
    const auto& taps =
        filters.tap_class({(first.y + conv.pad.y) % conv.stride.y, (first.x + conv.pad.x) % conv.stride.x});
    const Pair before = gradient_border();
    add_class(taps, first, conv.stride, [&](int y, int x) {
      if (taps.kernel.y * taps.kernel.x == 0) return Pair{};
      return Pair{before.y + (y + conv.pad.y) / conv.stride.y - (taps.kernel.y - 1),
                  before.x + (x + conv.pad.x) / conv.stride.x - (taps.kernel.x - 1)};
    });
  }

  /// The target's pixels `first`, `first + step`...; `corner` gives each one's patch in the padded source.
  template <typename Corner>
  void add_class(const FilterView::TapClass& taps, Pair first, Pair step, const Corner& corner) {
    PixelClass& added = classes_.emplace_back(taps);
    const auto offset = [](const Image& image, std::int64_t n, Pair at) {
      return static_cast<std::int32_t>(n * image.size() + at.y * image.row() + std::int64_t{at.x} * image.pitch);
    };
    for (std::int64_t n = 0; n < group; ++n) {
      for (int y = first.y; y < target().height; y += step.y) {
        for (int x = first.x; x < target().width; x += step.x) {
          added.patches.push_back(offset(source_.shape(), n, corner(y, x)));
          added.pixels.push_back(offset(target(), n, {y, x}));
        }
      }
    }
  }

  void convolve(const Frame& frame, const PixelClass& pixels, const float* source, std::int64_t sample,
                Range rows) const {
    const Pair kernel = pixels.taps.kernel;
    const auto block = round_up<std::int64_t>(
        ceil_div<std::int64_t>(kSourceFloatsInCache, std::max(filters.sources(), target().channels)), kRowMultiple);
    Product product{.runs = kernel.y,
                    .depth = kernel.y == 0 ? 0 : kernel.x * filters.sources(),
                    .a = source,
                    .a_run_step = source_.shape().row(),
                    .relu = conv.relu,
                    .ahead = frame.ahead};
    for (std::int64_t first = rows.begin; first < rows.end; first += block) {
      product.rows = static_cast<int>(std::min(block, rows.end - first));
      product.a_rows = &pixels.patches[first];
      product.c_rows = &pixels.pixels[first];
      for (const Panel& panel : panels) {
        const std::int64_t corner = sample * target().size() + panel.first;
        product.b = packed_.in(frame) + panel.first * filters.rows() +
                    std::int64_t{pixels.taps.first} * filters.sources() * panel.width;
        product.b_step = panel.width;
        product.b_run_step = product.b_step * product.depth;
        product.b_last = multiply.packed_last(panel);
        product.c = frame.at(backward_ ? conv.dx : conv.y) + corner;
        product.c_last = panel.last;
        if (conv.bias != kAbsent) product.bias = frame.at(conv.bias) + panel.first;
        if (conv.addend != kAbsent) product.addend = frame.at(conv.addend) + corner;
        multiply(panel, product);
      }
    }
  }

  bool backward_;
  PaddedImages source_;
  ScratchLayout::Part<float> packed_;
  std::vector<PixelClass> classes_;
};

/// The weight gradient: each row is one element of the patch, and the sum runs over the pixels.
class DirectWeights : public Direct {
 public:
  DirectWeights(const Convolution& convolution, const Team& team)
      : Direct(convolution, team, false),
        source_(PaddedImages::input_of(conv, 1, copies, scratch)),
        sums_(scratch.reserve(packed_floats, copies)) {
    for (int y = 0; y < conv.kernel.y; ++y) {
      for (int i = 0; i < conv.kernel.x * conv.in.channels; ++i) {
        elements_.push_back(static_cast<std::int32_t>(y * source_.shape().row() + i));
      }
    }
    for (const Panel& panel : panels) sum_rows_.push_back(even_rows(filters.rows(), panel.width));
  }

  void begin(const Frame& frame) const {
    source_.clear(frame);
    clear_copies(frame, sums_, copies);
  }

  void run(const Frame& frame) const {
    const auto lines = static_cast<int>(ceil_div<std::int64_t>(kPixelsAtOnce, conv.out.width));
    for (std::int64_t n = 0; n < frame.samples; ++n) {
      const float* x = source_.of(frame, frame.team, frame.at(conv.x), {n, n + 1});
      const float* dy = frame.at(conv.dy) + n * conv.out.size();
      frame.team.split(filters.rows(), kRowMultiple / 2, [&](Range rows, int) {
        for (int y = 0; y < conv.out.height; y += lines)
          add_lines(frame, x, dy, {y, std::min(y + lines, conv.out.height)}, rows);
      });
    }
  }

  void end(const Frame& frame) const {
    const float* sums = add_copies(frame, sums_, copies, packed_floats);
    for_each_filter_piece(frame, [&](const Panel& panel, Range some, std::int64_t offset, std::int64_t tap_step) {
      filters.unpack(sums + offset, tap_step, panel, some, frame.at(conv.dw));
    });
  }

 private:
  static constexpr std::int64_t kPixelsAtOnce = 96;  // a panel of dy and these lines of x stay in the first-level cache

  void add_lines(const Frame& frame, const float* x, const float* dy, Range lines, Range rows) const {
    const std::int64_t line_step = conv.stride.y * source_.shape().row();
    Product product{.rows = static_cast<int>(rows.size()),
                    .runs = static_cast<int>(lines.size()),
                    .depth = conv.out.width,
                    .a = x + lines.begin * line_step,
                    .a_rows = &elements_[rows.begin],
                    .a_step = std::int64_t{conv.stride.x} * conv.in.channels,
                    .a_run_step = line_step,
                    .b_step = conv.out.pitch,
                    .b_run_step = conv.out.row(),
                    .ahead = frame.ahead};
    for (std::size_t i = 0; i < panels.size(); ++i) {
      product.b = dy + lines.begin * conv.out.row() + panels[i].first;
      product.b_last = panels[i].last;
      product.addend = product.c = sums_.in(frame, frame.team.first()) + panels[i].first * filters.rows();
      product.c_rows = &sum_rows_[i][rows.begin];
      product.c_last = multiply.packed_last(panels[i]);
      multiply(panels[i], product);
    }
  }

  PaddedImages source_;
  ScratchLayout::Part<float> sums_;
  std::vector<std::int32_t> elements_;
  std::vector<std::vector<std::int32_t>> sum_rows_;
};

template <typename Driver>
Kernel direct(const Convolution& conv, const Team& team) {
  const auto driver = std::make_shared<const Driver>(conv, team);
  return driven_by(driver, {.name = "direct",
                            .scratch_bytes = driver->scratch.bytes(),
                            .streamed = conv.streamed(),
                            .whole = conv.whole(),
                            .samples_at_once = driver->streams ? driver->group : 0,
                            .prefetches = true});
}

}  // namespace

Kernel direct_kernel(const Convolution& conv, const Team& team) {
  return conv.dw != kAbsent ? direct<DirectWeights>(conv, team) : direct<DirectImages>(conv, team);
}

}  // namespace windlass::cpu
