// The ops that go to cuDNN and cuBLASLt. Support depends on the shape, the GPU and the libraries' versions, so each op
// asks for its fused form, then for its plain form, and then falls back on kernels of ours.

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "backend/cuda/lowering.hpp"
#include "base/fail.hpp"

namespace windlass::cuda {
namespace {

/// cuBLASLt may have no algorithm for a batch that is longer than a grid's last axis.
constexpr std::int64_t kMostMatricesInCall = 65535;

/// A routine with its place in a node's scratch memory.
class Call {
 public:
  Call(Site& site, Routine routine)
      : routine_(std::move(routine)), scratch_(site.scratch.add(routine_.scratch_bytes)) {}

  void operator()(const Frame& frame, std::initializer_list<Array> arrays) const {
    Operands operands{};
    std::ranges::transform(arrays, operands.begin(), &Array::data);
    routine_.run(operands, frame.scratch + scratch_);
  }

 private:
  Routine routine_;
  std::int64_t scratch_;
};

template <typename Request>
std::optional<Call> ask(Site& site, const Request& request) {
  auto routine = site.gpu.device().prepare(request);
  if (!routine) return std::nullopt;
  return Call(site, std::move(*routine));
}

void note_fallback(const Site& site) { site.gpu.fallbacks.insert(site.node.name); }

/// Follows `plain` with the bias in input 2, and the ReLU.
Launches with_epilogue(const Site& site, const Launches& plain, std::int64_t channels, bool relu) {
  if (!relu && !site.has_input(2)) return plain;
  return [=, count = site.output().count()](const Frame& f) {
    plain(f);
    f.launch(Epilogue{count, channels, f.output(), f.input(2), relu});
  };
}

/// Gives it `axes` spatial axes by putting ones of extent 1 in front.
Convolution widened(Convolution c, std::size_t axes) {
  const std::size_t missing = axes - std::min(axes, c.strides.size());
  for (Shape* shape : {&c.x, &c.w, &c.y}) shape->insert(shape->begin() + 2, missing, 1);
  for (Shape* steps : {&c.strides, &c.dilations}) steps->insert(steps->begin(), missing, 1);
  for (Shape* pads : {&c.pads_begin, &c.pads_end}) pads->insert(pads->begin(), missing, 0);
  return c;
}

Convolution request_for(const Site& site, Convolution::Pass pass, const op::Window& window, const Tensor& x,
                        const Tensor& w, const Tensor& y) {
  return widened({pass, site.gpu.options().precision, x.shape, w.shape, y.shape, window.strides, window.pads_begin,
                  window.pads_end, window.dilations},
                 2);
}

ConvWindows fall_back(const Site& site, const Convolution& request) {
  note_fallback(site);
  const Convolution c = widened(request, 3);
  const auto volume = [](const Shape& shape) {
    if (!std::in_range<int>(element_count(std::span(shape).subspan(2)))) {
      refuse("{} is past the GPU's limit of 2^31 pixels in a sample", to_string(shape));
    }
    return Volume{static_cast<int>(shape[2]), static_cast<int>(shape[3]), static_cast<int>(shape[4]), shape[1]};
  };
  const auto axis = [&](std::size_t i) { return ConvAxis{c.strides[i], c.pads_begin[i], c.dilations[i]}; };
  return {volume(c.x), volume(c.w), volume(c.y), axis(0), axis(1), axis(2), c.w[0] / (c.x[1] / c.w[1])};
}

/// What BatchNorm and its gradient share.
struct NormSite {
  NormSite(const Site& site, std::size_t x_input, float epsilon)
      : count(site.input(x_input).count()), channels(site.input(x_input).shape[1]) {
    const Shape& x = site.input(x_input).shape;
    const std::int64_t width = x.size() > 2 ? x.back() : 1;
    request = {.half = site.plan.half[site.node.input(x_input)],
               .shape = {x[0], channels, count / x[0] / channels / width, width},
               .epsilon = epsilon};
  }

  ReductionShape per_channel() const { return shape_reduction(channels, count / channels, true); }

  NormInput input(Array x, Array mean, Array variance) const {
    return {count / channels, channels, request.epsilon, x, data_of<float>(mean), data_of<float>(variance)};
  }

  std::int64_t count;
  std::int64_t channels;
  Normalization request;
};

/// The distance between an operand's matrices along each leading axis.
Shape batch_strides(const Tensor& tensor) {
  Shape strides = strides_of(tensor);
  strides.resize(strides.size() - 2);
  return strides;
}

}  // namespace

Launches lower(Site& site, const op::Conv& conv) {
  const Convolution plain =
      request_for(site, Convolution::Pass::forward, conv.window, site.input(0), site.input(1), site.output());
  Convolution fused = plain;
  fused.bias = site.has_input(2);
  fused.relu = conv.relu;
  if (const auto call = ask(site, fused)) {
    return [=](const Frame& f) { (*call)(f, {f.input(0), f.input(1), f.output(), f.input(2)}); };
  }
  Launches convolve;
  if (const auto call = ask(site, plain)) {
    convolve = [=](const Frame& f) { (*call)(f, {f.input(0), f.input(1), f.output()}); };
  } else {
    convolve = [g = fall_back(site, plain), count = site.output().count()](const Frame& f) {
      f.launch(ConvForward{count, g, f.input(0), f.input(1), f.output()});
    };
  }
  return with_epilogue(site, convolve, plain.y[1], conv.relu);
}

Launches lower(Site& site, const op::ConvInputGrad& grad) {
  const Convolution request =
      request_for(site, Convolution::Pass::input_gradient, grad.window, site.output(), site.input(1), site.input(0));
  if (const auto call = ask(site, request)) {
    return [=](const Frame& f) { (*call)(f, {f.output(), f.input(1), f.input(0)}); };
  }
  return [g = fall_back(site, request), count = site.output().count()](const Frame& f) {
    f.launch(ConvBackward{count, g, f.output(), f.input(1), f.input(0)});
  };
}

Launches lower(Site& site, const op::ConvWeightGrad& grad) {
  const Tensor& dy = site.input(1);
  const Convolution request =
      request_for(site, Convolution::Pass::weight_gradient, grad.window, site.input(0), site.output(), dy);
  Launches filters;
  if (const auto call = ask(site, request)) {
    filters = [=](const Frame& f) { (*call)(f, {f.input(0), f.output(), f.input(1)}); };
  } else {
    const Reduction sum(site.scratch, shape_reduction(site.output().count(), dy.count() / dy.shape[1], true));
    filters = [=, g = fall_back(site, request)](const Frame& f) {
      sum(f, ConvWeightSums{{}, g, f.input(0), f.output(), f.input(1)});
    };
  }
  if (!grad.bias) return filters;
  Tensor channels{.shape = Shape(dy.shape.size(), 1)};
  channels.shape[1] = dy.shape[1];
  return [filters, bias = lower_sum(site, 1, 1, channels)](const Frame& f) {
    filters(f);
    bias(f);
  };
}

// A row-major matrix is its column-major transpose, so y = a b is asked for as y' = b' a'. The innermost run of leading
// axes is the library's batch, and any others are a loop of calls.
Launches lower(Site& site, const op::MatMul& matmul) {
  const Tensor& y = site.output();
  const Walk batches = make_walk({y.shape.begin(), y.shape.end() - 2},
                                 {batch_strides(y), batch_strides(site.input(0)), batch_strides(site.input(1))});
  const std::int64_t run = batches.extents[batches.axes - 1];
  MatrixProduct request{.precision = site.gpu.options().precision,
                        .batch = ceil_div(run, ceil_div(run, kMostMatricesInCall))};
  const auto matrix = [&](TensorId id, int operand, bool transposed) {
    const bool half = site.plan.half[id];
    for (int axis = 0; axis < batches.axes; ++axis) {
      request.alignment = std::gcd(request.alignment, batches.strides[axis].of[operand] * (half ? 2 : 4));
    }
    const auto extents = site.plan.graph[id].shape.rbegin();
    return MatrixProduct::Matrix{extents[0], extents[1], batches.strides[batches.axes - 1].of[operand], transposed,
                                 half};
  };
  request.a = matrix(site.node.input(1), 2, matmul.transpose_b);
  request.b = matrix(site.node.input(0), 1, matmul.transpose_a);
  request.d = matrix(site.node.output(0), 0, false);

  const auto multiply = [batches, run, batch = request.batch](const Call& call) -> Launches {
    return [=](const Frame& f) {
      for (std::int64_t first = 0; first < batches.count; first += run) {
        // The last call of a run may overlap the one before, and writes those products again.
        for (std::int64_t done = 0; done < run; done += batch) {
          const Walk::Offsets at = batches.offsets(first + std::min(done, run - batch));
          call(f, {f.input(1).from(at.of[2]), f.input(0).from(at.of[1]), f.output().from(at.of[0]), f.input(2)});
        }
      }
    };
  };
  MatrixProduct fused = request;
  fused.bias = site.has_input(2);
  fused.relu = matmul.relu;
  if (const auto call = ask(site, fused)) return multiply(*call);
  if (const auto call = ask(site, request)) return with_epilogue(site, multiply(*call), y.shape.back(), matmul.relu);
  refuse("{}: cuBLASLt cannot multiply {} by {} at this precision: try --precision fp32", site.node.name,
         to_string(site.input(0).shape), to_string(site.input(1).shape));
}

Launches lower(Site& site, const op::BatchNorm& norm) {
  NormSite n(site, 0, norm.epsilon);
  const auto normalize = [n](const Call& call) -> Launches {
    return [=](const Frame& f) {
      call(f, {f.input(0), f.input(1), f.output(1), f.output(2), f.output(), f.input(2), f.input(3)});
      f.launch(RecoverVariance{n.channels, n.request.epsilon, data_of<float>(f.output(2))});
    };
  };
  Normalization fused = n.request;
  fused.addend = site.has_input(3);
  fused.relu = norm.relu;
  if (const auto call = ask(site, fused)) return normalize(*call);
  if (const auto call = ask(site, n.request)) {
    return [=, plain = normalize(*call)](const Frame& f) {
      plain(f);
      if (f.input(3)) f.launch(dense_map(n.count, FunctionOfTwo<op::Binary>{}, f.output(), f.output(), f.input(3)));
      if (norm.relu) f.launch(Epilogue{n.count, n.channels, f.output(), {}, true});
    };
  }
  note_fallback(site);
  return [=, sum = Reduction(site.scratch, n.per_channel())](const Frame& f) {
    const NormInput in = n.input(f.input(0), f.output(1), f.output(2));
    sum(f, NormMoments{{}, in});
    f.launch(NormForward{n.count, in, f.input(1), f.input(2), f.input(3), f.output(), norm.relu});
  };
}

Launches lower(Site& site, const op::BatchNormGrad& grad) {
  NormSite n(site, 1, grad.norm.epsilon);
  n.request.backward = true;
  expect(grad.norm.relu == site.has_input(6), "the gradient of a rectified BatchNorm reads its output");
  const auto call = ask(site, n.request);
  if (!call) {
    note_fallback(site);
    return [=, sum = Reduction(site.scratch, n.per_channel())](const Frame& f) {
      const NormGradient g{n.input(f.input(1), f.input(2), f.input(3)), f.input(0), f.input(6), f.output(1),
                           f.output(2)};
      sum(f, NormGradientSums{{}, g});
      f.launch(NormBackward{n.count, g, f.input(4), f.output(), f.output(3)});
    };
  }

  const std::int64_t inverses = site.scratch.add(float_bytes(n.channels));
  const std::int64_t masked =
      site.scratch.add(grad.norm.relu && !grad.addend ? float_bytes(n.count) / (n.request.half ? 2 : 1) : 0);
  return [=](const Frame& f) {
    const Array inverse{f.scratch + inverses};
    f.launch(dense_map(n.channels, UnaryFunction{{op::UnaryFunction::inverse_sqrt, grad.norm.epsilon}}, inverse,
                       f.input(3)));
    Array dy = f.input(0);
    if (grad.norm.relu) {
      dy = grad.addend ? f.output(3) : Array{f.scratch + masked, n.request.half};
      f.launch(dense_map(n.count, FunctionOfTwo<op::UnaryGrad>{{op::Unary{}}}, dy, f.input(0), f.input(6)));
    }
    (*call)(f, {f.input(1), f.input(4), f.input(2), inverse, dy, f.output(2), f.output(1), f.output()});
  };
}

}  // namespace windlass::cuda
