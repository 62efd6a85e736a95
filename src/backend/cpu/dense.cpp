#include "backend/cpu/dense.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/prefetcher.hpp"
#include "backend/cpu/product.hpp"
#include "backend/cpu/transpose.hpp"
#include "backend/maths.hpp"
#include "graph/factors.hpp"

namespace windlass::cpu {
namespace {

constexpr std::int64_t kFloat = sizeof(float);

/// Calls `move(column, packed column, count)` for the stretches of a panel, which are two if its last vector overlaps.
template <typename Move>
void for_each_stretch(const Multiplier& multiply, const Panel& panel, const Move& move) {
  const int last = multiply.packed_last(panel);
  if (panel.last == last) return move(panel.first, 0, panel.width);
  move(panel.first, 0, last);
  move(panel.first + panel.last, last, multiply.lanes);
}

/// y = x w, computed as its transpose: the samples fill the vectors, and each weight is read once, where it lies.
class ThinProduct {
 public:
  explicit ThinProduct(const Site& site)
      : node_(site.node),
        matmul_(site.op<op::MatMul>()),
        batch_(site.output().shape[0]),
        depth_(site.input(0).shape[1]),
        width_(site.output().shape[1]),
        panels_(multiply_.panels(batch_)),
        padded_batch_(round_up<std::int64_t>(batch_, multiply_.lanes)),
        block_depth_(matmul_.transpose_b ? ceil_div(depth_, ceil_div(depth_ * padded_batch_, kSampleFloatsInCache))
                                         : std::min(depth_, kCopiedTerms)),
        block_width_(matmul_.transpose_b ? kRowMultiple : kCopiedColumns),
        samples_(scratch.reserve(depth_ * padded_batch_)),
        results_(scratch.reserve(width_ * batch_)),
        copied_(scratch.reserve(block_depth_ * block_width_, site.team.size())),
        weight_rows_(even_rows(block_width_, matmul_.transpose_b ? depth_ : 1)),
        result_rows_(even_rows(block_width_, batch_)) {}

  void begin(const Frame& frame) const {
    frame.team.split(depth_, kElementsPerThread / batch_, [&](Range own, int) {
      for (const Panel& panel : panels_) {
        for_each_stretch(multiply_, panel, [&](std::int64_t sample, int packed, int count) {
          transpose(count, own.size(), rows_at(frame.at(node_.input(0)) + sample * depth_ + own.begin, depth_),
                    rows_at(packed_samples(frame, panel, own.begin) + packed, panel.width));
        });
      }
    });
  }

  void run(const Frame& frame) const {
    frame.team.split(width_, kRowMultiple, [&](Range own, int slot) {
      const auto block_at = [&](std::int64_t k, std::int64_t n) {
        return Block{overlap({k, k + block_depth_}, {0, depth_}), overlap({n, n + block_width_}, own)};
      };
      for (Block block = block_at(0, own.begin); !block.terms.empty();) {
        const Block next = block.columns.end < own.end ? block_at(block.terms.begin, block.columns.end)
                                                       : block_at(block.terms.end, own.begin);
        multiply_block(frame, block, next, slot);
        block = next;
      }
      finish(frame, own);
    });
  }

  ScratchLayout scratch;

 private:
  static constexpr std::int64_t kSampleFloatsInCache = 65536;
  static constexpr std::int64_t kCopiedTerms = 96;
  static constexpr std::int64_t kCopiedColumns = 144;

  struct Block {
    Range terms;
    Range columns;  // of y
  };

  float* packed_samples(const Frame& frame, const Panel& panel, std::int64_t term) const {
    return samples_.in(frame) + panel.first * depth_ + term * panel.width;
  }

  const float* weights_of(const Frame& frame, const Block& block) const {
    const auto [terms, columns] = block;
    return frame.at(node_.input(1)) +
           (matmul_.transpose_b ? columns.begin * depth_ + terms.begin : terms.begin * width_ + columns.begin);
  }

  void multiply_block(const Frame& frame, const Block& block, const Block& next, int slot) const {
    Product product{.depth = static_cast<int>(block.terms.size()), .a = weights_of(frame, block)};
    if (!matmul_.transpose_b) {
      // Each term would otherwise come from another page, and often from the same set of the cache.
      float* copy = copied_.in(frame, slot);
      for (std::int64_t k = 0; k < block.terms.size(); ++k)
        std::copy_n(product.a + k * width_, block.columns.size(), copy + k * block_width_);
      product.a = copy;
      product.a_step = block_width_;
    }
    Prefetcher ahead;
    const auto [rows, columns] =
        matmul_.transpose_b ? std::pair(next.columns, next.terms) : std::pair(next.terms, next.columns);
    ahead.add(weights_of(frame, next), columns.size() * kFloat, rows.size(),
              (matmul_.transpose_b ? depth_ : width_) * kFloat);
    product.ahead = &ahead;
    for (std::int64_t row = 0; row < block.columns.size(); row += kRowMultiple) {
      product.rows = static_cast<int>(std::min<std::int64_t>(kRowMultiple, block.columns.size() - row));
      product.a_rows = &weight_rows_[row];
      product.c_rows = &result_rows_[row];
      for (const Panel& panel : panels_) {
        product.b = packed_samples(frame, panel, block.terms.begin);
        product.b_step = panel.width;
        product.b_last = multiply_.packed_last(panel);
        product.c = results_.in(frame) + block.columns.begin * batch_ + panel.first;
        product.c_last = panel.last;
        product.addend = block.terms.begin == 0 ? nullptr : product.c;
        multiply_(panel, product);
      }
    }
  }

  void finish(const Frame& frame, Range columns) const {
    constexpr std::int64_t kColumnsAtOnce = 32;
    const float* bias = frame.at(node_.input(2));
    for (std::int64_t first = columns.begin; first < columns.end; first += kColumnsAtOnce) {
      const std::int64_t count = std::min(kColumnsAtOnce, columns.end - first);
      float* results = results_.in(frame) + first * batch_;
      for (std::int64_t n = 0; n < count && (bias != nullptr || matmul_.relu); ++n) {
        const float offset = bias == nullptr ? 0 : bias[first + n];
        const bool rectify = matmul_.relu;
        for (float& y : std::span(results + n * batch_, batch_)) y = rectify ? maths::relu(y + offset) : y + offset;
      }
      // A few samples at a time: their rows of y often fall into one set of the cache.
      constexpr std::int64_t kSamplesAtOnce = 4;
      for (std::int64_t n = 0; n < batch_; n += kSamplesAtOnce) {
        transpose(count, std::min(kSamplesAtOnce, batch_ - n), rows_at(results + n, batch_),
                  rows_at(frame.at(node_.output(0)) + n * width_ + first, width_));
      }
    }
  }

  const Node& node_;
  op::MatMul matmul_;
  std::int64_t batch_;
  std::int64_t depth_;
  std::int64_t width_;
  Multiplier multiply_ = multiplier(widest_lanes());
  std::vector<Panel> panels_;
  std::int64_t padded_batch_;
  std::int64_t block_depth_;
  std::int64_t block_width_;
  ScratchLayout::Part<float> samples_;
  ScratchLayout::Part<float> results_;
  ScratchLayout::Part<float> copied_;
  std::vector<std::int32_t> weight_rows_;
  std::vector<std::int32_t> result_rows_;
};

/// y = a^T b for two thin matrices: a weight gradient. Where the run takes gradients as they appear, each few rows are
/// handed over from cache and never written to the arena.
class OuterProduct {
 public:
  explicit OuterProduct(const Site& site)
      : node_(site.node),
        final_gradient_(is_final_outer_product(site.graph, site.node)),
        result_(site.output()),
        batch_(site.input(0).shape[0]),
        height_(result_.shape[0]),
        width_(result_.shape[1]),
        panels_(multiply_.panels(width_)),
        left_(scratch.reserve(kRowsTransposed * batch_, site.team.size())),
        right_(scratch.reserve(batch_ * round_up<std::int64_t>(width_, multiply_.lanes))),
        rows_(scratch.reserve(kRowMultiple * width_, site.team.size())),
        left_rows_(even_rows(kRowsTransposed, batch_)),
        result_rows_(even_rows(kRowMultiple, width_)) {}

  void begin(const Frame& frame) const {
    if (final_gradient_ && frame.sink != nullptr)
      frame.sink->expect({result_.offset, result_.offset + result_.count()});
    frame.team.split(ceil_div(batch_, kSamplesPacked), kElementsPerThread / (kSamplesPacked * width_),
                     [&](Range own, int) {
                       for (std::int64_t i = own.begin; i < own.end; ++i)
                         pack_right(frame, overlap({i * kSamplesPacked, (i + 1) * kSamplesPacked}, {0, batch_}));
                     });
  }

  void run(const Frame& frame) const {
    frame.team.split(height_, kRowMultiple, [&](Range own, int slot) {
      for (std::int64_t first = own.begin; first < own.end; first += kRowsTransposed) {
        const Range some{first, std::min(first + kRowsTransposed, own.end)};
        transpose(batch_, some.size(), rows_at(frame.at(node_.input(0)) + first, height_),
                  rows_at(left_.in(frame, slot), batch_));
        for (std::int64_t row = first; row < some.end; row += kRowMultiple) {
          multiply_rows(frame, overlap({row, row + kRowMultiple}, some), &left_rows_[row - first], slot);
        }
      }
    });
  }

  ScratchLayout scratch;

 private:
  static constexpr std::int64_t kRowsTransposed = 192;
  static constexpr std::int64_t kSamplesPacked = 4;  // at once: few enough rows to be read as streams
  static constexpr std::int64_t kPrefetchedBytesPerTerm = 12;

  void pack_right(const Frame& frame, Range samples) const {
    for (const Panel& panel : panels_) {
      for_each_stretch(multiply_, panel, [&](std::int64_t column, int packed, int count) {
        const float* from = frame.at(node_.input(1)) + column;
        float* to = right_.in(frame) + panel.first * batch_ + packed;
        for (std::int64_t n = samples.begin; n < samples.end; ++n) {
          for (int i = 0; i < count; i += 4)
            std::memcpy(to + n * panel.width + i, from + n * width_ + i, 4 * sizeof(float));
        }
      });
    }
  }

  void multiply_rows(const Frame& frame, Range rows, const std::int32_t* left_rows, int slot) const {
    GradientSink* sink = final_gradient_ ? frame.sink : nullptr;
    const Range part{result_.offset + rows.begin * width_, result_.offset + rows.end * width_};
    float* results = sink != nullptr ? rows_.in(frame, slot) : frame.at(node_.output(0)) + rows.begin * width_;
    Prefetcher ahead(kPrefetchedBytesPerTerm);
    for (const float* array :
         sink != nullptr ? sink->arrays_for(part) : std::array<const float*, 3>{results + part.size()})
      ahead.add(array, part.size() * kFloat);
    for (const Panel& panel : panels_) {
      multiply_(panel, {.rows = static_cast<int>(rows.size()),
                        .depth = static_cast<int>(batch_),
                        .a = left_.in(frame, slot),
                        .a_rows = left_rows,
                        .b = right_.in(frame) + panel.first * batch_,
                        .b_step = panel.width,
                        .b_last = multiply_.packed_last(panel),
                        .c = results + panel.first,
                        .c_rows = result_rows_.data(),
                        .c_last = panel.last,
                        .ahead = &ahead});
    }
    if (sink != nullptr) sink->take(part, results);
  }

  const Node& node_;
  bool final_gradient_;
  const Tensor& result_;
  std::int64_t batch_;
  std::int64_t height_;
  std::int64_t width_;
  Multiplier multiply_ = multiplier(lanes_for(width_));
  std::vector<Panel> panels_;
  ScratchLayout::Part<float> left_;
  ScratchLayout::Part<float> right_;
  ScratchLayout::Part<float> rows_;
  std::vector<std::int32_t> left_rows_;
  std::vector<std::int32_t> result_rows_;
};

}  // namespace

std::optional<Kernel> dense_kernel(const Site& site) {
  const auto& matmul = site.op<op::MatMul>();
  const Shape& y = site.output().shape;
  if (y.size() != 2) return std::nullopt;
  const auto [batch, other] = std::pair(site.input(0).shape[0], site.input(0).shape[1]);
  if (batch > kMostThinRows || std::max(other, y[1]) > kWidestDenseLayer) return std::nullopt;
  if (!matmul.transpose_a && batch >= widest_lanes()) {
    const auto driver = std::make_shared<const ThinProduct>(site);
    return driven_by(driver, {.name = "thin product", .scratch_bytes = driver->scratch.bytes()});
  }
  if (matmul.transpose_a && !matmul.transpose_b && !matmul.relu && site.node.input(2) == kAbsent &&
      y[1] >= lanes_for(y[1])) {
    const auto driver = std::make_shared<const OuterProduct>(site);
    return driven_by(driver, {.name = "outer product", .scratch_bytes = driver->scratch.bytes()});
  }
  return std::nullopt;
}

}  // namespace windlass::cpu
