#include "backend/cpu/tall_product.hpp"

#include <algorithm>

#include "backend/cpu/product.hpp"
#include "backend/cpu/transpose.hpp"

namespace windlass::cpu {
namespace {

constexpr std::int64_t kRowsAtOnce = 96;    // with kTermsAtOnce of each, they stay in the second-level cache
constexpr std::int64_t kTermsAtOnce = 256;  // of one panel, which stays in the first

/// y = a b for each of several matrices. b is packed into panels, and a is read where it lies.
class TallProduct {
 public:
  explicit TallProduct(const Site& site)
      : node_(site.node),
        matmul_(site.op<op::MatMul>()),
        height_(site.output().shape.rbegin()[1]),
        width_(site.output().shape.back()),
        matrices_(site.output().count() / (height_ * width_)),
        depth_(site.input(0).count() / (matrices_ * height_)),
        panels_(multiply_.panels(width_)),
        packed_(scratch.reserve(depth_ * round_up<std::int64_t>(width_, multiply_.lanes),
                                matrices_ > 1 ? site.team.size() : 1)),
        a_rows_(even_rows(kRowsAtOnce, matmul_.transpose_a ? 1 : depth_)),
        y_rows_(even_rows(kRowsAtOnce, width_)) {}

  void operator()(const Frame& frame) const {
    if (matrices_ == 1) return multiply(frame, frame.team, 0);
    frame.team.split(matrices_, 1, [&](Range own, int slot) {
      for (std::int64_t i = own.begin; i < own.end; ++i) multiply(frame, Team::alone(slot), i);
    });
  }

  ScratchLayout scratch;

 private:
  void multiply(const Frame& frame, const Team& team, std::int64_t matrix) const {
    float* packed = packed_.in(frame, team.first());
    team.split(std::ssize(panels_), 2, [&](Range own, int) {
      for (std::int64_t i = own.begin; i < own.end; ++i) {
        pack(frame.at(node_.input(1)) + matrix * depth_ * width_, panels_[i], packed + panels_[i].first * depth_);
      }
    });
    team.split(height_, kRowMultiple, [&](Range own, int) {
      for (std::int64_t row = own.begin; row < own.end; row += kRowsAtOnce) {
        multiply_rows(frame, packed, matrix, overlap({row, row + kRowsAtOnce}, own));
      }
    });
  }

  void pack(const float* b, const Panel& panel, float* to) const {
    for (int lane = 0; lane < panel.width; lane += multiply_.lanes) {
      const std::int64_t column = panel.first + std::min(lane, panel.last);
      if (matmul_.transpose_b) {
        transpose(multiply_.lanes, depth_, rows_at(b + column * depth_, depth_), rows_at(to + lane, panel.width));
        continue;
      }
      for (std::int64_t k = 0; k < depth_; ++k)
        std::copy_n(b + k * width_ + column, multiply_.lanes, to + k * panel.width + lane);
    }
  }

  void multiply_rows(const Frame& frame, const float* packed, std::int64_t matrix, Range rows) const {
    const std::int64_t term_step = matmul_.transpose_a ? height_ : 1;
    const float* a =
        frame.at(node_.input(0)) + matrix * height_ * depth_ + rows.begin * (matmul_.transpose_a ? 1 : depth_);
    const float* bias = frame.at(node_.input(2));
    for (std::int64_t term = 0; term < depth_; term += kTermsAtOnce) {
      for (const Panel& panel : panels_) {
        float* y = frame.at(node_.output(0)) + (matrix * height_ + rows.begin) * width_ + panel.first;
        multiply_(panel, {.rows = static_cast<int>(rows.size()),
                          .depth = static_cast<int>(std::min(kTermsAtOnce, depth_ - term)),
                          .a = a + term * term_step,
                          .a_rows = a_rows_.data(),
                          .a_step = term_step,
                          .b = packed + panel.first * depth_ + term * panel.width,
                          .b_step = panel.width,
                          .b_last = multiply_.packed_last(panel),
                          .c = y,
                          .c_rows = y_rows_.data(),
                          .c_last = panel.last,
                          .bias = bias == nullptr || term > 0 ? nullptr : bias + panel.first,
                          .addend = term == 0 ? nullptr : y,
                          .relu = matmul_.relu && term + kTermsAtOnce >= depth_});
      }
    }
  }

  const Node& node_;
  op::MatMul matmul_;
  std::int64_t height_;
  std::int64_t width_;
  std::int64_t matrices_;
  std::int64_t depth_;
  Multiplier multiply_ = multiplier();
  std::vector<Panel> panels_;
  ScratchLayout::Part<float> packed_;
  std::vector<std::int32_t> a_rows_;
  std::vector<std::int32_t> y_rows_;
};

}  // namespace

std::optional<Kernel> tall_product_kernel(const Site& site) {
  constexpr std::int64_t kMostPacked = 1 << 22;
  constexpr std::int64_t kWidestTransposed = 128;  // the terms of a wider one fall into few sets of the cache
  const Shape& y = site.output().shape;
  const auto same_matrices = [&](std::size_t input) {
    return std::equal(y.begin(), y.end() - 2, site.input(input).shape.begin());
  };
  const std::int64_t height = y.rbegin()[1];
  const std::int64_t packed = element_count(std::span(site.input(1).shape).last(2));
  if (!same_matrices(0) || !same_matrices(1) || packed > kMostPacked) return std::nullopt;
  if (height < 2 * kRowMultiple || y.back() < multiplier().lanes) return std::nullopt;
  if (site.op<op::MatMul>().transpose_a && height > kWidestTransposed) return std::nullopt;
  const TallProduct product(site);
  return Kernel{"tall product", product, product.scratch.bytes()};
}

}  // namespace windlass::cpu
