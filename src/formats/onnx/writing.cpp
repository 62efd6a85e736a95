#include "formats/onnx/writing.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/fail.hpp"
#include "formats/onnx/file.hpp"
#include "formats/onnx/roles.hpp"

namespace windlass::onnx {
namespace {

using Attributes = std::map<std::string, Attribute>;
using Names = std::vector<std::string>;
using op::UnaryFunction;

constexpr std::int64_t kOpset = 18;

template <typename Numbers>
Array whole(const Numbers& numbers) {
  return {{std::ssize(numbers)}, Kind::integer, {}, {numbers.begin(), numbers.end()}};
}

Attribute integer(std::int64_t value) { return {Attribute::Form::integer, whole(Shape{value})}; }
Attribute integers(const Shape& values) { return {Attribute::Form::integers, whole(values)}; }
Attribute real(float value) { return {Attribute::Form::real, {.floats = {value}}}; }

Attributes attributes_of(const op::Window& window) {
  Shape pads = window.pads_begin;
  pads.insert(pads.end(), window.pads_end.begin(), window.pads_end.end());
  return {{"kernel_shape", integers(window.kernel)}, {"strides", integers(window.strides)}, {"pads", integers(pads)}};
}

/// One rule for each op, which returns the name of its result. The net comes at two batch sizes: an extent on which
/// they differ depends on the batch.
class Writer {
 public:
  Writer(const Model& model, const Arenas& arenas)
      : net_(model.build(Phase::test, 2)),
        other_(model.build(Phase::test, 3).graph),
        graph_(net_.graph),
        arenas_(arenas) {
    file_ = {.name = model.name().empty() ? "net" : model.name(), .producer = kOwnProducer, .opset = kOpset};
    expect(other_.tensors.size() == graph_.tensors.size(), "a net has the same tensors at any batch size");
  }

  File write(const Names& outputs) && {
    std::vector<TensorId> results;
    for (const std::string& name : outputs) {
      const auto blob = std::ranges::find(net_.blobs, name, &NamedTensor::name);
      if (blob == net_.blobs.end()) refuse("the net's TEST phase has no blob '{}'", name);
      if (!taken_.insert(name).second) refuse("the blob '{}' is named twice", name);
      results.push_back(blob->tensor);
    }
    std::set<TensorId> needed(results.begin(), results.end());
    const auto is_needed = [&](const Node& node) {
      return std::ranges::any_of(node.outputs, [&](TensorId id) { return needed.contains(id); });
    };
    for (const Node& node : std::views::reverse(graph_.nodes)) {
      if (is_needed(node)) needed.insert(node.inputs.begin(), node.inputs.end());
    }
    for (const TensorId field : net_.fields) {
      if (needed.contains(field)) file_.inputs.push_back(port(names_[field] = fresh(graph_[field].name), field));
    }
    for (const Node& node : graph_.nodes) {
      node_ = &node;
      if (is_needed(node)) names_[node.output(0)] = std::visit(*this, node.op);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      file_.nodes.push_back({"Identity", {name_of(results[i])}, {outputs[i]}, {}, outputs[i]});
      file_.outputs.push_back(port(outputs[i], results[i]));
    }
    return std::move(file_);
  }

  std::string operator()(const op::Conv& conv) { return emit("Conv", inputs(), filtering(conv.window, conv.groups)); }

  std::string operator()(const op::ConvInputGrad& transposed) {
    const op::Window& w = transposed.window;
    Shape extra;
    for (std::size_t i = 0; i < w.kernel.size(); ++i) {
      const std::int64_t covered = (shape(0)[i + 2] - 1) * w.strides[i] + w.dilations[i] * (w.kernel[i] - 1) + 1;
      extra.push_back(transposed.input_shape[i + 2] + w.pads_begin[i] + w.pads_end[i] - covered);
    }
    Attributes attributes = filtering(w, transposed.groups);
    attributes["output_padding"] = integers(extra);
    return emit("ConvTranspose", {in(0), in(1)}, attributes);
  }

  /// Runtimes differ on windows that reach past the padding. So the padding grows to hold them, and the averages that
  /// this dilutes are scaled back.
  std::string operator()(const op::Pool& pool) {
    op::Window window = pool.window;
    std::vector<float> corrections{1};
    for (std::size_t i = 0; i < window.kernel.size(); ++i) {
      const std::int64_t kernel = window.kernel[i];
      const std::int64_t last_end = (pool.output_size[i] - 1) * window.strides[i] + kernel - window.pads_begin[i];
      const std::int64_t overhang = std::max<std::int64_t>(last_end - shape(0)[i + 2] - window.pads_end[i], 0);
      window.pads_end[i] = std::max<std::int64_t>(last_end - shape(0)[i + 2], 0);
      for (const float before : std::exchange(corrections, {})) {
        for (std::int64_t left = pool.output_size[i] - 1; left >= 0; --left) {
          const std::int64_t counted = kernel - std::max<std::int64_t>(overhang - left * window.strides[i], 0);
          corrections.push_back(before * static_cast<float>(kernel) / static_cast<float>(counted));
        }
      }
    }
    Attributes attributes = attributes_of(window);
    if (pool.kind == op::PoolKind::max) return emit("MaxPool", {in(0)}, attributes);
    attributes["count_include_pad"] = integer(pool.kind == op::PoolKind::average ? 1 : 0);
    std::string means = emit("AveragePool", {in(0)}, attributes);
    if (pool.kind != op::PoolKind::average || std::ranges::max(corrections) == 1) return means;
    return emit("Mul", {means, constant({pool.output_size, Kind::real, corrections})});
  }

  std::string operator()(const op::MatMul& product) {
    if (shape(0).size() != 2) refuse_op();
    return emit("Gemm", inputs(),
                {{"transA", integer(product.transpose_a ? 1 : 0)}, {"transB", integer(product.transpose_b ? 1 : 0)}});
  }

  std::string operator()(const op::Unary& unary) {
    using enum UnaryFunction;
    static const std::map<UnaryFunction, std::string> kPlain{
        {sigmoid, "Sigmoid"}, {tanh, "Tanh"},         {exp, "Exp"},  {log, "Log"},
        {abs, "Abs"},         {softplus, "Softplus"}, {sqrt, "Sqrt"}};
    const std::string x = in(0);
    switch (unary.function) {
      case relu:
        return unary.alpha == 0 ? emit("Relu", {x}) : emit("LeakyRelu", {x}, {{"alpha", real(unary.alpha)}});
      case elu:
        return emit("Elu", {x}, {{"alpha", real(unary.alpha)}});
      case scale:
        return emit("Mul", {x, number(unary.alpha)});
      case square:
        return emit("Mul", {x, x});
      case power:
        return emit("Pow", {x, number(unary.alpha)});
      case clip:
        return emit("Clip", {x, number(unary.alpha), number(unary.beta)});
      case inverse_sqrt:
        return emit("Reciprocal", {emit("Sqrt", {emit("Add", {x, number(unary.alpha)})})});
      case reciprocal_or_zero:
        return emit("Where", {emit("Equal", {x, number(0)}), x, emit("Reciprocal", {x})});
      default:
        if (!kPlain.contains(unary.function)) refuse_op();
        return emit(kPlain.at(unary.function), {x});
    }
  }

  std::string operator()(const op::Binary& binary) {
    using enum op::BinaryFunction;
    static const std::map<op::BinaryFunction, std::string> kTypes{
        {add, "Add"},   {subtract, "Sub"}, {multiply, "Mul"}, {divide, "Div"},
        {power, "Pow"}, {max, "Max"},      {equal, "Equal"},  {greater, "Greater"}};
    if (!kTypes.contains(binary.function)) refuse_op();
    const std::string y = emit(kTypes.at(binary.function), inputs());
    return binary.function == equal || binary.function == greater ? cast(y, kFloat) : y;
  }

  std::string operator()(const op::Sum& sum) {
    Shape axes;
    for (int axis = 0; axis < std::ssize(sum.shape); ++axis) {
      if (sum.shape[axis] != shape(0)[axis]) axes.push_back(axis);
    }
    return axes.empty() ? in(0) : emit("ReduceSum", {in(0), constant(whole(axes))});
  }

  std::string operator()(const op::Copy& copy) {
    Shape target = copy.shape;
    for (std::size_t axis = 0; axis < target.size(); ++axis) {
      if (target[axis] == shape(0)[axis]) target[axis] = 1;
      if (target[axis] > 1 && free_shape(node_->output(0))[axis] == kFreeExtent) refuse_op();
    }
    return emit("Expand", {in(0), constant(whole(target))});
  }

  std::string operator()(const op::Reshape& /*reshape*/) {
    return emit("Reshape", {in(0), constant(whole(free_shape(node_->output(0))))});
  }

  std::string operator()(const op::Slice& slice) { return sliced(in(0), {slice.begin}, {slice.end}, {slice.axis}); }
  std::string operator()(const op::Concat& concat) {
    return emit("Concat", inputs(), {{"axis", integer(concat.axis)}});
  }
  std::string operator()(const op::Softmax& softmax) {
    return emit("Softmax", {in(0)}, {{"axis", integer(softmax.axis)}});
  }

  std::string operator()(const op::Transpose& transpose) {
    return emit("Transpose", {in(0)}, {{"perm", integers({transpose.axes.begin(), transpose.axes.end()})}});
  }

  std::string operator()(const op::Gather& gather) {
    return emit("Gather", {in(0), cast(in(1), kInt64)}, {{"axis", integer(gather.axis)}});
  }

  std::string operator()(const op::TopK& top) {
    std::string values = emit("TopK", {in(0), constant(whole(Shape{top.k}))}, {{"axis", integer(top.axis)}});
    names_[node_->output(1)] = cast(file_.nodes.back().outputs.emplace_back(fresh(values + "_indices")), kFloat);
    return values;
  }

  std::string operator()(const op::Lrn& lrn) {
    const std::int64_t size = 2 * lrn.reach + 1;
    return emit("LRN", {in(0)},
                {{"size", integer(size)},
                 {"alpha", real(lrn.alpha * static_cast<float>(size))},
                 {"beta", real(lrn.beta)},
                 {"bias", real(lrn.bias)}});
  }

  /// With a centred crop, and never mirrored.
  std::string operator()(const op::Preprocess& steps) {
    std::string x = in(0);
    const Shape& raw = shape(0);
    if (node_->input(2) != kAbsent) {
      Shape mean = shape(2);
      mean.resize(raw.size() - 1, 1);
      x = emit("Sub", {x, emit("Reshape", {in(2), constant(whole(mean))})});
    }
    if (!steps.crop.empty()) {
      const Shape corner{(raw[2] - steps.crop[0]) / 2, (raw[3] - steps.crop[1]) / 2};
      x = sliced(x, corner, {corner[0] + steps.crop[0], corner[1] + steps.crop[1]}, {2, 3});
    }
    return steps.scale == 1 ? x : emit("Mul", {x, number(steps.scale)});
  }

  template <typename Other>
  std::string operator()(const Other& /*op*/) {
    refuse_op();
  }

 private:
  static constexpr std::int64_t kFloat = 1;  // ONNX's numbers for these types
  static constexpr std::int64_t kInt64 = 7;

  [[noreturn]] void refuse_op() const {
    refuse("the layer '{}' has no form in ONNX for any batch size, because of its {}", node_->name, op_name(node_->op));
  }

  const Shape& shape(std::size_t input) const { return graph_[node_->input(input)].shape; }
  std::string in(std::size_t input) { return name_of(node_->input(input)); }

  Names inputs() {
    Names names;
    for (const TensorId id : node_->inputs) names.push_back(id == kAbsent ? "" : name_of(id));
    return names;
  }

  Shape free_shape(TensorId id) const {
    Shape shape = graph_[id].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != other_[id].shape[axis]) shape[axis] = kFreeExtent;
    }
    return shape;
  }

  Port port(const std::string& name, TensorId id) const { return {name, free_shape(id)}; }

  std::string fresh(const std::string& wish) {
    std::string name = wish;
    while (name.empty() || !taken_.insert(name).second) name = fmt::format("{}_{}", wish, ++serial_);
    return name;
  }

  std::string constant(Array array, const std::string& wish = "constant") {
    return file_.initializers.emplace(fresh(wish), std::move(array)).first->first;
  }

  std::string number(float value) { return constant({.floats = {value}}); }

  std::string name_of(TensorId id) {
    if (const auto known = names_.find(id); known != names_.end()) return known->second;
    const Tensor& tensor = graph_[id];
    if (tensor.storage == Storage::constant) return names_[id] = constant({tensor.shape, Kind::real, *tensor.values});
    if (tensor.storage != Storage::weights && tensor.storage != Storage::buffers) refuse_op();
    const auto values =
        (tensor.storage == Storage::weights ? arenas_.weights : arenas_.buffers).subspan(tensor.offset, tensor.count());
    return names_[id] = constant({tensor.shape, Kind::real, {values.begin(), values.end()}}, tensor.name);
  }

  std::string emit(const std::string& type, Names inputs, Attributes attributes = {}) {
    std::string name = fresh(node_->name);
    file_.nodes.push_back({type, std::move(inputs), {name}, std::move(attributes), name});
    return name;
  }

  std::string cast(const std::string& x, std::int64_t type) { return emit("Cast", {x}, {{"to", integer(type)}}); }

  std::string sliced(const std::string& x, const Shape& starts, const Shape& ends, const Shape& axes) {
    return emit("Slice", {x, constant(whole(starts)), constant(whole(ends)), constant(whole(axes))});
  }

  static Attributes filtering(const op::Window& window, std::int64_t groups) {
    Attributes attributes = attributes_of(window);
    attributes.insert({{"dilations", integers(window.dilations)}, {"group", integer(groups)}});
    return attributes;
  }

  Net net_;
  Graph other_;
  const Graph& graph_;
  Arenas arenas_;
  File file_;
  std::map<TensorId, std::string> names_;
  std::set<std::string> taken_;
  std::int64_t serial_ = 0;
  const Node* node_ = nullptr;
};

}  // namespace

std::string write_test_phase(const Model& model, const Arenas& arenas, const std::vector<std::string>& outputs) {
  return serialize(Writer(model, arenas).write(outputs));
}

}  // namespace windlass::onnx
