#pragma once

// Every operation of the graph, as plain data. Each comment reads `inputs -> outputs`; [brackets] mark what may be
// kAbsent or left off the end. Tensors are f32 unless stated. Front ends build forward ops and leave the `relu` flags
// and `addend` inputs to the fusion pass.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "base/random.hpp"
#include "base/shape.hpp"

namespace windlass::op {

/// A sliding window over 1 to 3 spatial axes; every member has one entry per axis.
struct Window {
  Shape kernel;
  Shape strides;
  Shape pads_begin;
  Shape pads_end;
  Shape dilations;  // 1 is dense
};

/// x [N, C, ...], w [O, C / groups, kernel...], [bias [O]] -> y
struct Conv {
  Window window;
  std::int64_t groups = 1;
  bool relu = false;
};

/// dy, w, [addend] -> dx + addend. Also the transposed convolution.
struct ConvInputGrad {
  Window window;
  std::int64_t groups = 1;
  Shape input_shape;
};

/// x, dy -> dw, [dbias]
struct ConvWeightGrad {
  Window window;
  std::int64_t groups = 1;
  bool bias = false;
};

enum class PoolKind : std::uint8_t {
  max,                // of equal maxima, the first in row-major order takes the gradient
  average,            // over the part of the window inside the input and its padding
  average_of_inside,  // over the part inside the input
};

/// x -> y, and for `max` the i32 row-major place of each maximum in its window. Formats round the output's size in
/// different ways, so it is explicit; every window must touch the input. Dilations must be 1.
struct Pool {
  PoolKind kind = PoolKind::max;
  Window window;
  Shape output_size;
};

/// dy, [places] -> dx
struct PoolGrad {
  Pool pool;
  Shape input_shape;
};

/// a [..., M, K], b [..., K, N], [bias [N]] -> y [..., M, N]. Ranks are equal, and leading axes broadcast.
struct MatMul {
  bool transpose_a = false;
  bool transpose_b = false;
  bool relu = false;
};

enum class UnaryFunction : std::uint8_t {
  relu,  // alpha is the slope below zero
  sigmoid,
  tanh,
  scale,  // alpha * x
  square,
  inverse_sqrt,  // 1 / sqrt(x + alpha)
  elu,           // alpha * (exp(x) - 1) below zero; alpha is not negative
  exp,
  log,
  power,  // x ^ alpha
  abs,
  softplus,  // log(1 + exp(x))
  sqrt,
  floor,
  sin,
  cos,
  erf,
  gelu,                // x times the normal distribution's share below x
  gelu_tanh,           // its usual approximation
  silu,                // x * sigmoid(x)
  hard_swish,          // x * clip(x / 6 + 1 / 2, 0, 1)
  clip,                // to [alpha, beta]
  reciprocal_or_zero,  // 1 / x, and 0 at 0
};

/// x -> y
struct Unary {
  UnaryFunction function = UnaryFunction::relu;
  float alpha = 0;
  float beta = 0;
};

/// Reading the output, where that is enough, lets the input's memory go.
constexpr bool derivative_reads_output(const Unary& unary) {
  using enum UnaryFunction;
  const UnaryFunction f = unary.function;
  if (f == relu) return unary.alpha >= 0;
  return f == sigmoid || f == tanh || f == scale || f == inverse_sqrt || f == elu || f == exp || f == sqrt ||
         f == floor || f == reciprocal_or_zero;
}

/// dy, v -> dx, where v is the forward op's input or output, as `derivative_reads_output` says.
struct UnaryGrad {
  Unary unary;
};

enum class BinaryFunction : std::uint8_t {
  add,
  subtract,
  multiply,
  max,      // on a tie, b takes the gradient
  equal,    // 1 where a == b, else 0
  greater,  // 1 where a > b, else 0
  divide,
  power,
  masked,  // a where b is not 0, else 0, even if a is NaN
};

/// a, b -> y. Ranks are equal, and an axis of extent 1 broadcasts.
struct Binary {
  BinaryFunction function = BinaryFunction::add;
};

/// x -> y: sums over the axes on which `shape`, of x's rank, has extent 1.
struct Sum {
  Shape shape;
};

/// x -> y: repeats x along its axes of extent 1 to fill `shape`, of x's rank. Also changes layouts.
struct Copy {
  Shape shape;
};

/// x -> the same elements, in row-major order, under another shape. Free at run time. Any element type.
struct Reshape {
  Shape shape;
  bool stops_gradient = false;
};

/// x... -> y
struct Concat {
  int axis = 1;
};

/// x -> the part [begin, end) of x along `axis`
struct Slice {
  int axis = 1;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// x -> y, whose axis i is axis `axes[i]` of x
struct Transpose {
  std::vector<int> axes;
};

/// x, indices -> y: the slices of x at these places along `axis`, which the axes of `indices` replace. An index outside
/// the axis gives NaN.
struct Gather {
  int axis = 0;
};

/// dy, indices -> dx: the gradient of Gather. Slices with one index are added in order.
struct ScatterAdd {
  int axis = 0;
  Shape input_shape;
};

/// x, starts, places, weights -> y. Along `axis`, y[i] sums weights[t] * x[places[t]] for t from starts[i] up to
/// starts[i + 1]: resizing, padding and picking. The three tables are constants; see resampling.hpp.
struct Resample {
  int axis = 2;
};

/// x -> the k highest values along `axis`, falling, and their indices. Of equal values, the last comes first. Has no
/// gradient.
struct TopK {
  int axis = 1;
  std::int64_t k = 1;
};

/// x [N, C, ...] -> x * (bias + alpha * s) ^ -beta, where s sums the squares of the channels at most `reach` away.
struct Lrn {
  std::int64_t reach = 2;
  float alpha = 1;
  float beta = 0.75F;
  float bias = 1;
};

/// dy, x -> dx
struct LrnGrad {
  Lrn lrn;
};

/// x [N, C, ...], [scale [C]], [shift [C]], [addend] -> y, mean [C], biased variance [C]. Normalises by the batch's own
/// statistics, then scales, shifts, adds and rectifies. No gradient flows back from the mean and variance outputs.
/// Normalising by stored statistics is ordinary arithmetic: see `normalize_by`.
struct BatchNorm {
  float epsilon = 1e-5F;
  bool relu = false;
};

/// dy, x, mean, variance, [scale], [shift], [y, with relu] -> dx, dscale, dshift, [daddend]
struct BatchNormGrad {
  BatchNorm norm;
  bool addend = false;  // only with relu: otherwise the addend's gradient is dy itself
};

/// x [N, C, ...], [scale [C]], [shift [C]] -> y, mean [N, groups], 1 / deviation [N, groups]. Normalises each group of
/// channels of each sample, then scales, shifts and activates. LayerNorm is this with one group, on rows.
struct GroupNorm {
  std::int64_t groups = 1;
  float epsilon = 1e-5F;
  Unary activation{UnaryFunction::scale, 1};  // or, by fusion, a ReLU or a SiLU
};

/// dy, x, mean, 1 / deviation, [scale], [shift] -> dx, dscale, dshift
struct GroupNormGrad {
  GroupNorm norm;
};

/// buffer, value -> nothing. Sets buffer = decay * buffer + gain * value: how running statistics are kept.
struct Blend {
  float decay = 0;
  float gain = 1;
  bool unbiases = false;  // the value is a BatchNorm's variance, and the gain includes its `unbiasing_factor`
};

/// x -> the sum of x over the workers, all of which run this node at the same point. It is its own gradient.
struct SumOverWorkers {};

/// x [N, ...], positions -> y. Zeroes a share `ratio` and scales the rest up. The mask depends only on the key, each
/// sample's position in the stream and the element's row-major index in its sample. It is its own gradient.
struct Dropout {
  float ratio = 0.5F;
  RandomKey key;
};

/// raw [N, ...] (u8 or f32), positions, [mean] -> y. Crops, subtracts the mean, scales and mirrors. The mean is [C], or
/// has the shape of one uncropped sample. Cropping and mirroring need [N, C, H, W]. Has no gradient.
struct Preprocess {
  Shape crop;                // {height, width}; empty for none
  bool random_crop = false;  // else centred
  bool mirror = false;       // flips half of the samples from left to right
  float scale = 1;
  RandomKey key;
};

/// x -> y
struct Softmax {
  int axis = 1;
};

/// Class scores along `axis`, with one f32 label for each place on the other axes.
struct Classes {
  int axis = 1;
  std::optional<std::int64_t> ignored_label;
};

/// logits, labels -> the scalar sum of -log(max(p[label], FLT_MIN)), and the probabilities p.
/// A label outside the classes makes the sum NaN.
struct CrossEntropy {
  Classes classes;
};

/// dsum, probabilities, labels -> dlogits
struct CrossEntropyGrad {
  Classes classes;
};

/// scores, labels -> the scalar count of labels for which fewer than k other classes score at least as high.
struct TopKHits {
  Classes classes;
  std::int64_t k = 1;
};

}  // namespace windlass::op

namespace windlass {

using Op = std::variant<op::Conv, op::ConvInputGrad, op::ConvWeightGrad, op::Pool, op::PoolGrad, op::MatMul, op::Unary,
                        op::UnaryGrad, op::Binary, op::Sum, op::Copy, op::Reshape, op::Concat, op::Slice, op::BatchNorm,
                        op::BatchNormGrad, op::Blend, op::Dropout, op::Preprocess, op::Softmax, op::CrossEntropy,
                        op::CrossEntropyGrad, op::TopKHits, op::SumOverWorkers, op::Transpose, op::Gather,
                        op::ScatterAdd, op::TopK, op::Lrn, op::LrnGrad, op::Resample, op::GroupNorm, op::GroupNormGrad>;

/// The name of the op's type, such as "Conv".
const char* op_name(const Op& op);

}  // namespace windlass
