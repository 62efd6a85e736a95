#include "backend/reference.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/fail.hpp"

namespace windlass::testing {
namespace {

using Index = Shape;

template <typename Body>
void for_each_index(const Shape& shape, const Body& body) {
  Index index(shape.size());
  for (std::int64_t left = element_count(shape); left > 0; --left) {
    body(index);
    for (auto axis = std::ssize(shape) - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
  }
}

/// Row-major; an axis of extent 1 broadcasts.
std::int64_t flat(const Shape& shape, const Index& index) {
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    offset = offset * shape[axis] + (shape[axis] == 1 ? 0 : index[axis]);
  return offset;
}

class Evaluator {
 public:
  Evaluator(const Graph& graph, const Node& node, std::vector<Values>& values)
      : graph_(graph), node_(node), values_(values) {}

  void operator()(const op::Conv& conv) {
    const auto channels = shape(1)[1];
    const auto filters_per_group = shape(1)[0] / conv.groups;
    const auto plane = element_count(std::span(shape(0)).subspan(2));
    const auto taps = element_count(conv.window.kernel);
    fill([&](const Index& y) {
      double sum = has(2) ? in(2)[y[1]] : 0;
      Index corner = y;
      corner[1] = y[1] / filters_per_group * channels;
      for_each_tap(conv.window, corner, [&](const Index& x, std::int64_t tap) {
        if (!inside(x)) return;
        const double* pixel = &in(0)[flat(shape(0), x)];
        const double* weight = &in(1)[y[1] * channels * taps + tap];
        for (std::int64_t c = 0; c < channels; ++c) sum += pixel[c * plane] * weight[c * taps];
      });
      return sum;
    });
  }

  void operator()(const op::ConvInputGrad& transposed) {
    const auto channels = shape(1)[1];
    const auto taps = element_count(transposed.window.kernel);
    for_each_index(shape(0), [&](const Index& source) {
      for_each_tap(transposed.window, source, [&](Index target, std::int64_t tap) {
        for (std::int64_t c = 0; c < channels; ++c) {
          target[1] = source[1] / (shape(1)[0] / transposed.groups) * channels + c;
          if (!inside(target, transposed.input_shape)) return;
          out(0)[flat(transposed.input_shape, target)] +=
              at(0, source) * in(1)[(source[1] * channels + c) * taps + tap];
        }
      });
    });
  }

  void operator()(const op::Transpose& transpose) {
    fill([&](const Index& y) {
      Index x = y;
      for (std::size_t axis = 0; axis < y.size(); ++axis) x[transpose.axes[axis]] = y[axis];
      return at(0, x);
    });
  }

  void operator()(const op::Gather& gather) {
    fill([&](Index i) {
      const auto first = i.begin() + gather.axis;
      const auto last = first + std::ssize(shape(1));
      const auto row = static_cast<std::int64_t>(at(1, Index(first, last)));
      i.insert(i.erase(first, last), row);
      return at(0, i);
    });
  }

  void operator()(const op::Resample& resample) {
    fill([&](Index i) {
      const auto place = i[resample.axis];
      double sum = 0;
      for (auto tap = std::llround(in(1)[place]); tap < std::llround(in(1)[place + 1]); ++tap) {
        i[resample.axis] = std::llround(in(2)[tap]);
        sum += in(3)[tap] * at(0, i);
      }
      return sum;
    });
  }

  void operator()(const op::GroupNorm& norm) {
    const std::int64_t size = std::ssize(in(0)) / (shape(0)[0] * norm.groups);
    for (std::int64_t first = 0; first < std::ssize(in(0)); first += size) {
      const auto group = std::span(in(0)).subspan(first, size);
      double mean = 0;
      double variance = 0;
      for (const double x : group) mean += x / static_cast<double>(size);
      for (const double x : group) variance += (x - mean) * (x - mean) / static_cast<double>(size);
      for (std::int64_t i = 0; i < size; ++i)
        out(0)[first + i] = (group[i] - mean) / std::sqrt(variance + norm.epsilon);
    }
  }

  void operator()(const op::TopK& top) {
    auto index = out(1).begin();
    fill([&](Index i) {
      const auto rank = i[top.axis];
      std::vector<std::pair<double, double>> line;
      for (auto& c = i[top.axis] = 0; c < shape(0)[top.axis]; ++c) line.emplace_back(at(0, i), c);
      std::ranges::sort(line, std::greater());
      *index++ = line[rank].second;
      return line[rank].first;
    });
  }

  void operator()(const op::Lrn& lrn) {
    fill([&](const Index& i) {
      double squares = 0;
      Index other = i;
      for (other[1] = i[1] - lrn.reach; other[1] <= i[1] + lrn.reach; ++other[1]) {
        if (inside(other)) squares += std::pow(at(0, other), 2);
      }
      return at(0, i) * std::pow(lrn.bias + lrn.alpha * squares, -lrn.beta);
    });
  }

  void operator()(const op::Pool& pool) {
    fill([&](const Index& y) {
      double highest = -std::numeric_limits<double>::infinity();
      double sum = 0;
      int counted = 0;
      for_each_tap(pool.window, y, [&](const Index& x, std::int64_t) {
        if (inside(x)) {
          highest = std::max(highest, at(0, x));
          sum += at(0, x);
        }
        bool in_padding = pool.kind == op::PoolKind::average;
        for (std::size_t i = 2; i < x.size(); ++i)
          in_padding = in_padding && x[i] < shape(0)[i] + pool.window.pads_end[i - 2];
        if (inside(x) || in_padding) ++counted;
      });
      return pool.kind == op::PoolKind::max ? highest : sum / counted;
    });
  }

  void operator()(const op::MatMul& matmul) {
    const auto depth = shape(0).rbegin()[matmul.transpose_a ? 1 : 0];
    fill([&](const Index& y) {
      double sum = has(2) ? in(2)[y.back()] : 0;
      Index a = y;
      Index b = y;
      a.rbegin()[matmul.transpose_a ? 0 : 1] = y.rbegin()[1];
      b.rbegin()[matmul.transpose_b ? 1 : 0] = y.rbegin()[0];
      for (std::int64_t k = 0; k < depth; ++k) {
        a.rbegin()[matmul.transpose_a ? 1 : 0] = b.rbegin()[matmul.transpose_b ? 0 : 1] = k;
        sum += at(0, a) * at(1, b);
      }
      return sum;
    });
  }

  void operator()(const op::Unary& unary) {
    fill([&](const Index& i) {
      const double x = at(0, i);
      const double alpha = unary.alpha;
      const std::array results{std::max(x, 0.0) + alpha * std::min(x, 0.0),
                               1 / (1 + std::exp(-x)),
                               std::tanh(x),
                               alpha * x,
                               x * x,
                               std::pow(x + alpha, -0.5),
                               x > 0 ? x : alpha * std::expm1(x),
                               std::exp(x),
                               std::log(x),
                               std::pow(x, alpha),
                               std::abs(x),
                               std::log1p(std::exp(x)),
                               std::sqrt(x),
                               std::floor(x),
                               std::sin(x),
                               std::cos(x),
                               std::erf(x),
                               x * (1 + std::erf(x / std::numbers::sqrt2)) / 2,
                               x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2,
                               x / (1 + std::exp(-x)),
                               x * std::clamp(x + 3, 0.0, 6.0) / 6,
                               std::min<double>(std::max(x, alpha), unary.beta),
                               x == 0 ? 0 : 1 / x};
      return results.at(static_cast<std::size_t>(unary.function));
    });
  }

  void operator()(const op::Binary& binary) {
    fill([&](const Index& i) {
      const double a = at(0, i);
      const double b = at(1, i);
      return std::array{a + b, a - b,          a * b,           std::max(a, b), a == b ? 1.0 : 0.0, a > b ? 1.0 : 0.0,
                        a / b, std::pow(a, b), b != 0 ? a : 0.0}
          .at(static_cast<std::size_t>(binary.function));
    });
  }

  void operator()(const op::Sum& sum) {
    for_each_index(shape(0), [&](const Index& i) { out(0)[flat(sum.shape, i)] += at(0, i); });
  }

  void operator()(const op::Copy& /*copy*/) {
    fill([&](const Index& i) { return at(0, i); });
  }

  void operator()(const op::Reshape& /*reshape*/) { out(0) = in(0); }

  void operator()(const op::Concat& concat) {
    fill([&](Index i) {
      std::size_t part = 0;
      for (; i[concat.axis] >= shape(part)[concat.axis]; ++part) i[concat.axis] -= shape(part)[concat.axis];
      return at(part, i);
    });
  }

  void operator()(const op::Slice& slice) {
    fill([&](Index i) {
      i[slice.axis] += slice.begin;
      return at(0, i);
    });
  }

  void operator()(const op::BatchNorm& norm) {
    Values& mean = out(1);
    Values& variance = out(2);
    const double count = static_cast<double>(in(0).size()) / static_cast<double>(mean.size());
    for_each_index(shape(0), [&](const Index& i) { mean[i[1]] += at(0, i) / count; });
    for_each_index(shape(0), [&](const Index& i) { variance[i[1]] += std::pow(at(0, i) - mean[i[1]], 2) / count; });
    fill([&](const Index& i) { return (at(0, i) - mean[i[1]]) / std::sqrt(variance[i[1]] + norm.epsilon); });
  }

  void operator()(const op::Blend& blend) {
    Values& buffer = values_[node_.input(0)];
    for (std::size_t i = 0; i < buffer.size(); ++i) buffer[i] = blend.decay * buffer[i] + blend.gain * in(1)[i];
  }

  void operator()(const op::Dropout& dropout) {
    const auto size = std::ssize(in(0)) / shape(0)[0];
    fill([&](const Index& i) {
      const float draw = key_of(dropout.key, i[0]).unit(flat(shape(0), i) % size);
      return draw < dropout.ratio ? 0 : at(0, i) / (1 - dropout.ratio);
    });
  }

  void operator()(const op::Preprocess& preprocess) {
    const Shape& cropped = graph_[node_.output(0)].shape;
    fill([&](Index i) {
      const RandomKey key = key_of(preprocess.key, i[0]);
      if (preprocess.mirror && key.below(2, 2) == 1) i[3] = cropped[3] - 1 - i[3];
      for (std::size_t axis = 0; axis < preprocess.crop.size(); ++axis) {
        const auto slack = shape(0)[axis + 2] - preprocess.crop[axis];
        i[axis + 2] += preprocess.random_crop ? static_cast<std::int64_t>(key.below(slack + 1, axis)) : slack / 2;
      }
      const double mean = has(2) ? at(2, Index(i.begin() + 1, i.end())) : 0;
      return (at(0, i) - mean) * preprocess.scale;
    });
  }

  void operator()(const op::Softmax& softmax) {
    fill([&](const Index& i) { return probability(i, softmax.axis); });
  }

  void operator()(const op::CrossEntropy& loss) {
    for_each_label(loss.classes, [&](const Index& truth) {
      out(0)[0] -= std::log(std::max<double>(probability(truth, loss.classes.axis), FLT_MIN));
    });
  }

  void operator()(const op::TopKHits& hits) {
    for_each_label(hits.classes, [&](const Index& truth) {
      int rivals = 0;
      Index other = truth;
      for (auto& c = other[hits.classes.axis] = 0; c < shape(0)[hits.classes.axis]; ++c) {
        if (other != truth && at(0, other) >= at(0, truth)) ++rivals;
      }
      if (rivals < hits.k) ++out(0)[0];
    });
  }

  template <typename Backward>
  void operator()(const Backward& /*op*/) {
    expect(false, "the reference has forward ops only; gradients come from finite differences");
  }

 private:
  bool has(std::size_t input) const { return node_.input(input) != kAbsent; }
  const Shape& shape(std::size_t input) const { return graph_[node_.input(input)].shape; }
  const Values& in(std::size_t input) const { return values_[node_.input(input)]; }
  Values& out(std::size_t output) { return values_[node_.output(output)]; }
  double at(std::size_t input, const Index& index) const { return in(input)[flat(shape(input), index)]; }
  RandomKey key_of(RandomKey key, std::int64_t sample) const {
    return key.fork(static_cast<std::uint64_t>(in(1)[sample]));
  }

  bool inside(const Index& index) const { return inside(index, shape(0)); }
  static bool inside(const Index& index, const Shape& shape) {
    return std::ranges::equal(index, shape, [](auto i, auto extent) { return i >= 0 && i < extent; });
  }

  template <typename Element>
  void fill(const Element& element) {
    auto next = out(0).begin();
    for_each_index(graph_[node_.output(0)].shape, [&](const Index& index) { *next++ = element(index); });
  }

  template <typename Body>
  static void for_each_tap(const op::Window& window, const Index& output, const Body& body) {
    Index x = output;
    std::int64_t count = 0;
    for_each_index(window.kernel, [&](const Index& tap) {
      for (std::size_t i = 0; i < tap.size(); ++i) {
        x[i + 2] = output[i + 2] * window.strides[i] + tap[i] * window.dilations[i] - window.pads_begin[i];
      }
      body(x, count++);
    });
  }

  /// Calls `body` with the index of each true class's score.
  template <typename Body>
  void for_each_label(const op::Classes& classes, const Body& body) const {
    Shape places = shape(0);
    places[classes.axis] = 1;
    for_each_index(places, [&](Index i) {
      i[classes.axis] = static_cast<std::int64_t>(in(1)[flat(places, i)]);
      if (i[classes.axis] != classes.ignored_label) body(i);
    });
  }

  double probability(const Index& index, int axis) const {
    double sum = 0;
    Index other = index;
    for (other[axis] = 0; other[axis] < shape(0)[axis]; ++other[axis]) sum += std::exp(at(0, other) - at(0, index));
    return 1 / sum;
  }

  const Graph& graph_;
  const Node& node_;
  std::vector<Values>& values_;
};

}  // namespace

std::vector<Values> evaluate(const Graph& graph, std::vector<Values> values) {
  for (std::size_t id = 0; id < values.size(); ++id) {
    const Tensor& tensor = graph.tensors[id];
    if (tensor.storage == Storage::constant) values[id].assign(tensor.values->begin(), tensor.values->end());
    if (tensor.storage == Storage::workspace) values[id].assign(tensor.count(), 0);
  }
  for (const Node& node : graph.nodes) std::visit(Evaluator(graph, node, values), node.op);
  return values;
}

}  // namespace windlass::testing
