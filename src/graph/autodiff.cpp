#include "graph/autodiff.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "base/fail.hpp"
#include "graph/overloaded.hpp"
#include "graph/resampling.hpp"

namespace windlass {
namespace {

using op::BinaryFunction;

bool passes_gradient(const Op& op) {
  return std::visit(Overloaded{
                        [](const op::Reshape& reshape) { return !reshape.stops_gradient; },
                        [](const op::Binary& binary) {
                          return binary.function != BinaryFunction::greater && binary.function != BinaryFunction::equal;
                        },
                        [](const op::Preprocess&) { return false; },
                        [](const op::TopK&) { return false; },
                        [](const op::TopKHits&) { return false; },
                        [](const auto&) { return true; },
                    },
                    op);
}

/// Which tensors depend on a trained parameter.
std::vector<bool> find_dependents(const Graph& graph) {
  std::vector<bool> depends;
  depends.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors) depends.push_back(tensor.storage == Storage::weights);
  for (const Node& node : graph.nodes) {
    const bool any = std::ranges::any_of(node.inputs, [&](TensorId id) { return id != kAbsent && depends[id]; });
    if (any && !node.outputs.empty() && passes_gradient(node.op)) depends[node.outputs[0]] = true;
  }
  return depends;
}

/// One rule per forward op. Shapes are copied out of the graph, since its tensors move as it grows.
class Backward {
 public:
  explicit Backward(Graph& graph)
      : graph_(graph), wanted_(find_dependents(graph)), gradients_(graph.tensors.size(), kAbsent) {}

  void seed(TensorId loss) {
    node_ = {.name = graph_[loss].name};
    give(loss, graph_.feed(node_.name + " scale", shape(loss)));
  }

  void visit(const Node& node) {
    node_ = node;
    dy_ = node.outputs.empty() ? kAbsent : gradient_of(node.outputs[0]);
    if (dy_ != kAbsent) std::visit(*this, node.op);
  }

  void store_gradient(TensorId weights) {
    node_ = {.name = graph_[weights].name};
    const TensorId gradient = gradient_of(weights);
    const TensorId source = gradient == kAbsent ? zero(graph_[weights].rank()) : gradient;
    Tensor& stored = graph_.tensors[emit(op::Copy{shape(weights)}, {source})];
    stored.storage = Storage::gradients;
    stored.offset = graph_[weights].offset;
  }

  void operator()(const op::Conv& conv) {
    if (conv.relu) undo_relu();
    if (wants(0)) {
      TensorId& so_far = gradients_[in(0)];
      so_far = emit(op::ConvInputGrad{conv.window, conv.groups, shape(in(0))}, {dy_, in(1), so_far});
    }
    const auto grads = emit_all(op::ConvWeightGrad{conv.window, conv.groups, wants(2)}, {in(0), dy_});
    for (std::size_t i = 0; i < grads.size(); ++i) give(in(i + 1), grads[i]);
  }

  void operator()(const op::ConvInputGrad& transposed) {
    if (wants(0)) give(in(0), emit(op::Conv{transposed.window, transposed.groups}, {dy_, in(1)}));
    give(in(1), emit(op::ConvWeightGrad{transposed.window, transposed.groups}, {dy_, in(0)}));
    give(in(2), dy_);
  }

  void operator()(const op::Lrn& lrn) { give(in(0), emit(op::LrnGrad{lrn}, {dy_, in(0)})); }

  void operator()(const op::Pool& pool) { give(in(0), emit(op::PoolGrad{pool, shape(in(0))}, {dy_, node_.output(1)})); }

  void operator()(const op::MatMul& matmul) {
    if (matmul.relu) undo_relu();
    const bool ta = matmul.transpose_a;
    const bool tb = matmul.transpose_b;
    if (wants(2)) {
      Shape columns(graph_[dy_].shape.size(), 1);
      columns.back() = graph_[dy_].shape.back();
      give(in(2), emit(op::Reshape{{columns.back()}}, {emit(op::Sum{columns}, {dy_})}));
    }
    give(in(0), ta ? emit(op::MatMul{tb, true}, {in(1), dy_}) : emit(op::MatMul{false, !tb}, {dy_, in(1)}));
    give(in(1), tb ? emit(op::MatMul{true, ta}, {dy_, in(0)}) : emit(op::MatMul{!ta, false}, {in(0), dy_}));
  }

  void operator()(const op::Unary& unary) {
    give(in(0), emit(op::UnaryGrad{unary}, {dy_, derivative_reads_output(unary) ? node_.output(0) : in(0)}));
  }

  void operator()(const op::Binary& binary) {
    if (binary.function == BinaryFunction::multiply) {
      give(in(0), combine(BinaryFunction::multiply, dy_, in(1)));
      give(in(1), combine(BinaryFunction::multiply, dy_, in(0)));
    } else if (binary.function == BinaryFunction::divide) {
      const TensorId to_a = combine(BinaryFunction::divide, dy_, in(1));
      give(in(0), to_a);
      give(in(1), negated(combine(BinaryFunction::multiply, to_a, node_.output(0))));
    } else if (binary.function == BinaryFunction::power) {
      differentiate_power();
    } else if (binary.function == BinaryFunction::masked) {
      give(in(0), combine(BinaryFunction::masked, dy_, in(1)));
    } else if (binary.function == BinaryFunction::max) {
      give(in(0), combine(BinaryFunction::masked, dy_, combine(BinaryFunction::greater, in(0), in(1))));
      give(in(1), combine(BinaryFunction::masked, dy_, combine(BinaryFunction::equal, node_.output(0), in(1))));
    } else {
      give(in(0), dy_);
      give(in(1), binary.function == BinaryFunction::add ? dy_ : negated(dy_));
    }
  }

  void operator()(const op::Sum& /*sum*/) { give(in(0), emit(op::Copy{shape(in(0))}, {dy_})); }
  void operator()(const op::Copy& /*copy*/) { give(in(0), dy_); }
  void operator()(const op::Reshape& /*reshape*/) { give(in(0), emit(op::Reshape{shape(in(0))}, {dy_})); }

  void operator()(const op::Concat& concat) {
    std::int64_t begin = 0;
    for (const TensorId part : node_.inputs) {
      const auto end = begin + graph_[part].shape[concat.axis];
      give(part, emit(op::Slice{concat.axis, std::exchange(begin, end), end}, {dy_}));
    }
  }

  void operator()(const op::Slice& slice) { slices_[in(0)].push_back({slice, dy_}); }

  void operator()(const op::Transpose& transpose) {
    op::Transpose back{transpose.axes};
    for (int i = 0; i < std::ssize(back.axes); ++i) back.axes[transpose.axes[i]] = i;
    give(in(0), emit(back, {dy_}));
  }

  void operator()(const op::Gather& gather) {
    give(in(0), emit(op::ScatterAdd{gather.axis, shape(in(0))}, {dy_, in(1)}));
  }

  void operator()(const op::Resample& resampled) {
    const auto extent = shape(in(0))[resampled.axis];
    give(in(0), resample(graph_, dy_, resampled.axis, extent, reversed_taps(graph_, node_), node_.name));
  }

  void operator()(const op::GroupNorm& norm) {
    const auto grads = emit_all(op::GroupNormGrad{norm}, {dy_, in(0), node_.output(1), node_.output(2), in(1), in(2)});
    for (std::size_t i = 0; i < grads.size(); ++i) give(in(i), grads[i]);
  }

  void operator()(const op::BatchNorm& norm) {
    const bool masks_addend = norm.relu && in(3) != kAbsent;
    const auto grads =
        emit_all(op::BatchNormGrad{norm, masks_addend},
                 {dy_, in(0), node_.output(1), node_.output(2), in(1), in(2), norm.relu ? node_.output(0) : kAbsent});
    for (std::size_t i = 0; i < 3; ++i) give(in(i), grads[i]);
    give(in(3), masks_addend ? grads[3] : dy_);
  }

  void operator()(const op::SumOverWorkers& sum) { give(in(0), emit(sum, {dy_})); }
  void operator()(const op::Dropout& dropout) { give(in(0), emit(dropout, {dy_, in(1)})); }

  void operator()(const op::Softmax& softmax) {
    const TensorId y = node_.output(0);
    Shape places = shape(y);
    places[softmax.axis] = 1;
    const TensorId expected = emit(op::Sum{places}, {combine(BinaryFunction::multiply, dy_, y)});
    give(in(0), combine(BinaryFunction::multiply, combine(BinaryFunction::subtract, dy_, expected), y));
  }

  void operator()(const op::CrossEntropy& loss) {
    give(in(0), emit(op::CrossEntropyGrad{loss.classes}, {dy_, node_.output(1), in(1)}));
  }

  template <typename Other>
  void operator()(const Other& /*op*/) {
    expect(false, "this op has no gradient rule");
  }

 private:
  TensorId in(std::size_t i) const { return node_.input(i); }
  bool wants(std::size_t i) const { return in(i) != kAbsent && wanted_[in(i)]; }
  Shape shape(TensorId tensor) const { return graph_[tensor].shape; }

  std::vector<TensorId> emit_all(Op op, std::vector<TensorId> inputs) {
    return graph_.apply_all(std::move(op), std::move(inputs), node_.name);
  }
  TensorId emit(Op op, std::vector<TensorId> inputs) { return emit_all(std::move(op), std::move(inputs))[0]; }
  TensorId combine(BinaryFunction function, TensorId a, TensorId b) { return emit(op::Binary{function}, {a, b}); }
  TensorId zero(std::size_t rank) { return graph_.constant(Shape(rank, 1), {0}); }
  TensorId negated(TensorId x) { return emit(op::Unary{op::UnaryFunction::scale, -1}, {x}); }
  void undo_relu() { dy_ = emit(op::UnaryGrad{{op::UnaryFunction::relu}}, {dy_, node_.output(0)}); }

  /// As in PyTorch, an exponent or a base of 0 gives the other no gradient.
  void differentiate_power() {
    using enum BinaryFunction;
    const TensorId lowered = combine(subtract, in(1), graph_.constant(Shape(graph_[dy_].rank(), 1), {1}));
    const TensorId slope = combine(multiply, in(1), combine(power, in(0), lowered));
    give(in(0), combine(multiply, dy_, combine(masked, slope, in(1))));
    const TensorId logarithm = combine(masked, emit(op::Unary{op::UnaryFunction::log}, {in(0)}), in(0));
    give(in(1), combine(multiply, dy_, combine(multiply, node_.output(0), logarithm)));
  }

  /// Adds to a tensor's gradient, summing over the axes along which the tensor was broadcast.
  void give(TensorId tensor, TensorId gradient) {
    if (tensor == kAbsent || !wanted_[tensor]) return;
    if (shape(gradient) != shape(tensor)) gradient = emit(op::Sum{shape(tensor)}, {gradient});
    TensorId& so_far = gradients_[tensor];
    so_far = so_far == kAbsent ? gradient : combine(BinaryFunction::add, so_far, gradient);
  }

  /// All that a tensor has been given. Slices that do not overlap are joined, which costs one pass for all of them.
  TensorId gradient_of(TensorId tensor) {
    auto pieces = std::exchange(slices_[tensor], {});
    std::ranges::stable_sort(pieces, {},
                             [](const Piece& piece) { return std::pair(piece.slice.axis, piece.slice.begin); });
    for (auto piece = pieces.begin(); piece != pieces.end();) {
      const int axis = piece->slice.axis;
      std::vector<TensorId> parts;
      std::int64_t done = 0;
      const auto add_zeros_up_to = [&](std::int64_t end) {
        Shape gap = shape(tensor);
        gap[axis] = end - done;
        if (end > done) parts.push_back(emit(op::Copy{gap}, {zero(gap.size())}));
      };
      for (; piece != pieces.end() && piece->slice.axis == axis && piece->slice.begin >= done; ++piece) {
        add_zeros_up_to(piece->slice.begin);
        parts.push_back(piece->gradient);
        done = piece->slice.end;
      }
      add_zeros_up_to(graph_[tensor].shape[axis]);
      give(tensor, emit(op::Concat{axis}, parts));
    }
    return gradients_[tensor];
  }

  struct Piece {
    op::Slice slice;
    TensorId gradient;
  };

  Graph& graph_;
  std::map<TensorId, std::vector<Piece>> slices_;
  std::vector<bool> wanted_;
  std::vector<TensorId> gradients_;
  Node node_;
  TensorId dy_ = kAbsent;
};

}  // namespace

void differentiate(Graph& graph, std::span<const TensorId> losses, const ParameterTable& parameters) {
  for (const Parameter& parameter : parameters.all()) {
    if (parameter.kind == Parameter::Kind::trained) graph.parameter(parameter);
  }
  const std::vector<Node> forward = graph.nodes;
  const auto forward_tensors = static_cast<TensorId>(graph.tensors.size());
  std::vector<int> uses_left = count_uses(graph);

  Backward backward(graph);
  for (const TensorId loss : losses) backward.seed(loss);
  for (TensorId id = 0; id < forward_tensors; ++id) {
    if (graph[id].storage == Storage::weights && uses_left[id] == 0) backward.store_gradient(id);
  }
  for (const Node& node : std::views::reverse(forward)) {
    backward.visit(node);
    for (const TensorId id : node.inputs) {
      if (id != kAbsent && graph[id].storage == Storage::weights && --uses_left[id] == 0) backward.store_gradient(id);
    }
  }
}

}  // namespace windlass
