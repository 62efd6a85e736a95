// LSTM and RNN, unrolled. Their bottoms are inputs [T, N, ...], continuation flags [T, N] and, if wanted, inputs
// [N, ...] that are the same at every step. Each sample is one sequence, whose state starts at zero.

#include <array>

#include "formats/caffe/layer.hpp"

namespace windlass::caffe {
namespace {

using op::UnaryFunction;

constexpr std::int64_t kMaxSteps = 1000;

/// What both kinds share: the sums that go into `gates` activations of the state's width.
class Recurrence {
 public:
  Recurrence(Layer& layer, std::int64_t gates)
      : layer_(layer), options_(layer.block.child("recurrent_param")), width_(options_.at_least(1, "num_output")) {
    if (options_.flag("expose_hidden")) options_.refuse_at("expose_hidden", "expose_hidden is not supported");
    const Shape x = layer.shape(layer.bottoms[0]);
    for (const int bottom : {0, 1}) {
      if (layer.bottom_samples[bottom] == Samples::by_step) continue;
      refuse("the input {} must be steps x samples, as a CoSData top with `transpose: true` is",
             to_string(layer.shape(layer.bottoms[bottom])));
    }
    steps_ = x[0];
    if (steps_ > kMaxSteps) refuse("{} steps are past the limit of {}", steps_, kMaxSteps);
    flags_ = layer.reshape(layer.bottoms[1], {steps_ * batch(), 1});

    const Shape sums{steps_, batch(), gates * width_};
    inputs_ = project(layer.reshape(layer.bottoms[0], {steps_ * batch(), element_count(x) / steps_ / batch()}), sums[2],
                      true);
    if (layer.bottoms.size() > 2) {
      const TensorId fixed =
          layer.reshape(project(layer.rows_of(layer.bottoms[2]), sums[2], false), {1, batch(), sums[2]});
      inputs_ = layer.reshape(layer.add(layer.reshape(inputs_, sums), fixed), {steps_ * batch(), sums[2]});
    }
    feedback_ = layer.learned({sums[2], width_}, options_.child("weight_filler"));
  }

  std::int64_t steps() const { return steps_; }
  std::int64_t width() const { return width_; }

  /// Rows times the layer's next weights.
  TensorId project(TensorId rows, std::int64_t outputs, bool biased) const {
    const TensorId weights = layer_.learned({outputs, layer_.shape(rows)[1]}, options_.child("weight_filler"));
    const TensorId bias = biased ? layer_.learned({outputs}, options_.child("bias_filler")) : kAbsent;
    return layer_.apply(op::MatMul{.transpose_b = true}, {rows, weights, bias});
  }

  /// A state of the step before, cleared where a new sequence starts.
  TensorId continued(TensorId state, std::int64_t step) const { return layer_.multiply(state, at(flags_, step)); }

  /// For the step after those whose outputs are given.
  TensorId sums_after(const std::vector<TensorId>& outputs) const {
    const auto step = std::ssize(outputs);
    if (step == 0) return at(inputs_, 0);
    return layer_.add(at(inputs_, step),
                      layer_.apply(op::MatMul{.transpose_b = true}, {continued(outputs.back(), step), feedback_}));
  }

  Tops top(TensorId rows) const { return {layer_.reshape(rows, {steps_, batch(), width_})}; }

 private:
  std::int64_t batch() const { return layer_.assembly.batch(); }
  TensorId at(TensorId rows, std::int64_t step) const {
    return layer_.apply(op::Slice{0, step * batch(), (step + 1) * batch()}, {rows});
  }

  Layer& layer_;
  Block options_;
  std::int64_t width_;
  std::int64_t steps_ = 0;
  TensorId flags_ = kAbsent;
  TensorId inputs_ = kAbsent;
  TensorId feedback_ = kAbsent;
};

Tops lstm(Layer& layer) {
  const Recurrence recurrence(layer, 4);
  std::vector<TensorId> outputs;
  TensorId cell = kAbsent;
  for (std::int64_t step = 0; step < recurrence.steps(); ++step) {
    const TensorId sums = recurrence.sums_after(outputs);
    const auto gate = [&](int index, UnaryFunction function = UnaryFunction::sigmoid) {
      return layer.unary(
          function, layer.apply(op::Slice{1, index * recurrence.width(), (index + 1) * recurrence.width()}, {sums}));
    };
    const TensorId admitted = gate(0);
    const TensorId news = layer.multiply(admitted, gate(3, UnaryFunction::tanh));
    cell = step == 0 ? news : layer.add(news, recurrence.continued(layer.multiply(gate(1), cell), step));
    const TensorId shown = gate(2);
    outputs.push_back(layer.multiply(shown, layer.unary(UnaryFunction::tanh, cell)));
  }
  return recurrence.top(layer.apply(op::Concat{0}, outputs));
}

Tops rnn(Layer& layer) {
  const Recurrence recurrence(layer, 1);
  std::vector<TensorId> states;
  while (std::ssize(states) < recurrence.steps())
    states.push_back(layer.unary(UnaryFunction::tanh, recurrence.sums_after(states)));
  const TensorId outputs = recurrence.project(layer.apply(op::Concat{0}, states), recurrence.width(), true);
  return recurrence.top(layer.unary(UnaryFunction::tanh, outputs));
}

constexpr std::array kTypes{LayerType{"LSTM", lstm, {2, 3}}, LayerType{"RNN", rnn, {2, 3}}};

}  // namespace

std::span<const LayerType> recurrent_layers() { return kTypes; }

}  // namespace windlass::caffe
