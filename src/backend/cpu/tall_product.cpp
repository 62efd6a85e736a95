#include "backend/cpu/tall_product.hpp"

#include <algorithm>
#include <cstring>

#include "backend/cpu/product.hpp"
#include "backend/cpu/transpose.hpp"

namespace windlass::cpu {
namespace {

constexpr std::int64_t kRowsAtOnce = 96;       // with kTermsAtOnce of each, they stay in the second-level cache
constexpr std::int64_t kTermsAtOnce = 256;     // of one panel, which stays in the first
constexpr std::int64_t kSlabFloats = 1 << 18;  // of b, which all threads read from the third

/// For a multiple of four that is too short to be worth a call.
void copy_short(const float* from, int count, float* to) {
  for (int i = 0; i < count; i += 4) {
    std::memcpy(to + i, from + i, 4 * sizeof(float));
    asm("");  // keeps the compiler from making that call after all
  }
}

struct Operands {
  op::MatMul matmul;
  TensorId a;
  TensorId b;
  TensorId bias;
  TensorId y;
  std::int64_t matrices;
  std::int64_t height;  // of y
  std::int64_t width;
  std::int64_t depth;
};

/// y = a b for each of several matrices. b is packed into panels, a slab of terms at a time. a is read where it lies,
/// unless it is transposed: its terms would then fall into few sets of the cache.
class TallProduct {
 public:
  TallProduct(const Operands& operands, const Team& team)
      : of_(operands),
        slab_(std::min(of_.depth, round_up(ceil_div(kSlabFloats, of_.width), kTermsAtOnce))),
        by_matrix_(of_.matrices >= team.size()),
        panels_(multiply_.panels(of_.width)),
        packed_(
            scratch.reserve(slab_ * round_up<std::int64_t>(of_.width, multiply_.lanes), by_matrix_ ? team.size() : 1)),
        gathered_(scratch.reserve(of_.matmul.transpose_a ? kRowsAtOnce * kTermsAtOnce : 0, team.size())),
        a_rows_(even_rows(kRowsAtOnce, of_.matmul.transpose_a ? 1 : of_.depth)),
        y_rows_(even_rows(kRowsAtOnce, of_.width)) {}

  void operator()(const Frame& frame) const {
    if (!by_matrix_) {
      multiply(frame, frame.team, {0, of_.matrices});
      return;
    }
    frame.team.split(of_.matrices, 1, [&](Range own, int slot) { multiply(frame, Team::alone(slot), own); });
  }

  ScratchLayout scratch;

 private:
  /// Some terms of one product, with b's packed.
  struct Slab {
    std::int64_t matrix;
    Range terms;
    float* packed;

    float* at(const Panel& panel, std::int64_t term) const {
      return packed + panel.first * terms.size() + (term - terms.begin) * panel.width;
    }
  };

  void multiply(const Frame& frame, const Team& team, Range matrices) const {
    // Threads that would get too few rows share the columns too.
    const int down = team.parts(of_.height, 2 * kRowMultiple);
    const int across = team.size() / down;
    for (std::int64_t matrix = matrices.begin; matrix < matrices.end; ++matrix) {
      for (std::int64_t term = 0; term < of_.depth; term += slab_) {
        const Slab slab{matrix, {term, std::min(term + slab_, of_.depth)}, packed_.in(frame, team.first())};
        pack(frame.at(of_.b) + matrix * of_.depth * of_.width, team, slab);
        team.split(down * across, 1, [&](Range part, int slot) {
          const Range own = even_part(of_.height, down, part.begin / across);
          const Range columns = even_part(std::ssize(panels_), across, part.begin % across);
          for (std::int64_t row = own.begin; row < own.end; row += kRowsAtOnce) {
            multiply_rows(frame, slot, slab, overlap({row, row + kRowsAtOnce}, own),
                          std::span(panels_).subspan(columns.begin, columns.size()));
          }
        });
      }
    }
  }

  void pack(const float* b, const Team& team, const Slab& slab) const {
    constexpr std::int64_t kBand = 16;  // terms that are read side by side
    const int lanes = multiply_.lanes;
    const std::int64_t first = slab.terms.begin;
    if (of_.matmul.transpose_b) {
      team.split(std::ssize(panels_), 2, [&](Range own, int) {
        for (const Panel& panel : std::span(panels_).subspan(own.begin, own.size())) {
          for (int lane = 0; lane < panel.width; lane += lanes) {
            const float* column = b + (panel.first + std::min(lane, panel.last)) * of_.depth + first;
            transpose(lanes, slab.terms.size(), rows_at(column, of_.depth),
                      rows_at(slab.at(panel, first) + lane, panel.width));
          }
        }
      });
      return;
    }
    team.split(slab.terms.size(), kBand, [&](Range own, int) {
      for (std::int64_t band = first + own.begin; band < first + own.end; band += kBand) {
        for (const Panel& panel : panels_) {
          for (std::int64_t term = band; term < std::min(band + kBand, first + own.end); ++term) {
            const float* from = b + term * of_.width + panel.first;
            copy_short(from, panel.width - lanes, slab.at(panel, term));
            copy_short(from + panel.last, lanes, slab.at(panel, term) + panel.width - lanes);
          }
        }
      }
    });
  }

  const float* left_side(const Frame& frame, int slot, std::int64_t matrix, Range rows, Range terms) const {
    const float* a = frame.at(of_.a) + matrix * of_.height * of_.depth;
    if (!of_.matmul.transpose_a) return a + rows.begin * of_.depth + terms.begin;
    float* gathered = gathered_.in(frame, slot);
    for (std::int64_t i = 0; i < terms.size(); ++i) {
      std::copy_n(a + (terms.begin + i) * of_.height + rows.begin, rows.size(), gathered + i * kRowsAtOnce);
    }
    return gathered;
  }

  void multiply_rows(const Frame& frame, int slot, const Slab& slab, Range rows, std::span<const Panel> panels) const {
    const float* bias = frame.at(of_.bias);
    for (std::int64_t term = slab.terms.begin; term < slab.terms.end; term += kTermsAtOnce) {
      const Range terms = overlap({term, term + kTermsAtOnce}, slab.terms);
      const float* a = left_side(frame, slot, slab.matrix, rows, terms);
      for (const Panel& panel : panels) {
        float* y = frame.at(of_.y) + (slab.matrix * of_.height + rows.begin) * of_.width + panel.first;
        multiply_(panel, {.rows = static_cast<int>(rows.size()),
                          .depth = static_cast<int>(terms.size()),
                          .a = a,
                          .a_rows = a_rows_.data(),
                          .a_step = of_.matmul.transpose_a ? kRowsAtOnce : 1,
                          .b = slab.at(panel, term),
                          .b_step = panel.width,
                          .b_last = multiply_.packed_last(panel),
                          .c = y,
                          .c_rows = y_rows_.data(),
                          .c_last = panel.last,
                          .bias = bias == nullptr || term > 0 ? nullptr : bias + panel.first,
                          .addend = term == 0 ? nullptr : y,
                          .relu = of_.matmul.relu && terms.end == of_.depth});
      }
    }
  }

  Operands of_;
  std::int64_t slab_;  // terms
  bool by_matrix_;     // each thread has matrices of its own
  Multiplier multiply_ = multiplier(lanes_for(of_.width));
  std::vector<Panel> panels_;
  ScratchLayout::Part<float> packed_;
  ScratchLayout::Part<float> gathered_;
  std::vector<std::int32_t> a_rows_;
  std::vector<std::int32_t> y_rows_;
};

std::optional<Kernel> kernel_for(const Operands& of, const Team& team) {
  constexpr std::int64_t kWidest = 1 << 14;   // bounds the packed slab
  constexpr std::int64_t kDeepest = 1 << 24;  // the tables of rows have 32 bits
  if (of.height < 2 * kRowMultiple || of.width < lanes_for(of.width) || of.width > kWidest || of.depth > kDeepest)
    return {};
  // No sum is shared out, so there must be enough of them.
  if (of.matrices * of.height * of.width < team.size() * kRowMultiple * lanes_for(of.width) * 2) return {};
  const TallProduct product(of, team);
  return Kernel{"tall product", product, product.scratch.bytes()};
}

}  // namespace

std::optional<Kernel> tall_product_kernel(const Site& site) {
  const Shape& y = site.output().shape;
  const auto same_matrices = [&](std::size_t input) {
    return std::equal(y.begin(), y.end() - 2, site.input(input).shape.begin());
  };
  const std::int64_t height = y.rbegin()[1];
  if (!same_matrices(0) || !same_matrices(1)) return {};
  const std::int64_t matrices = site.output().count() / (height * y.back());
  const Node& node = site.node;
  return kernel_for({site.op<op::MatMul>(), node.input(0), node.input(1), node.input(2), node.output(0), matrices,
                     height, y.back(), site.input(0).count() / (matrices * height)},
                    site.team);
}

std::optional<Kernel> pointwise_gradient_kernel(const Convolution& conv, const Team& team) {
  const bool same_pixels = conv.in.height == conv.out.height && conv.in.width == conv.out.width;
  const bool pointwise = conv.taps() == 1 && conv.stride == Pair{1, 1} && same_pixels && conv.groups() == 1;
  if (conv.dw == kAbsent || !pointwise || conv.out.channels < kRowsAtOnce) return {};  // fewer do not repay packing x
  return kernel_for({{.transpose_a = true},
                     conv.dy,
                     conv.x,
                     kAbsent,
                     conv.dw,
                     1,
                     conv.out.channels,
                     conv.in.channels,
                     conv.batch * conv.out.pixels()},
                    team);
}

}  // namespace windlass::cpu
