// The general path: oneDNN runs any convolution or matrix product on our tensors where they lie.

#include <array>
#include <dnnl.hpp>
#include <numeric>
#include <utility>
#include <vector>

#include "backend/cpu/kernel.hpp"

namespace windlass::cpu {
namespace {

using Descriptor = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::primitive_attr attributes(bool relu = false) {
  dnnl::primitive_attr attr;
  attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (relu) {
    dnnl::post_ops after;
    after.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
    attr.set_post_ops(after);
  }
  return attr;
}

Descriptor row_major(const Shape& shape) {
  return {shape, kFloat, static_cast<Tag>(static_cast<int>(Tag::a) + shape.size() - 1)};
}

Descriptor channels_last(const Shape& shape) {
  return {shape, kFloat, std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}.at(shape.size() - 3)};
}

/// A list of primitives, with their arguments in tensors or in scratch memory.
class Sequence {
 public:
  struct Operand {
    Descriptor descriptor;
    TensorId tensor = kAbsent;
    ScratchLayout::Part<std::byte> scratch;
  };

  Operand temporary(const Descriptor& descriptor) {
    return {descriptor, kAbsent, scratch_.reserve<std::byte>(static_cast<std::int64_t>(descriptor.get_size()))};
  }

  /// Operands with an empty descriptor are left out.
  void add(const dnnl::primitive_desc_base& chosen, std::vector<std::pair<int, Operand>> operands) {
    operands.emplace_back(DNNL_ARG_SCRATCHPAD, temporary(chosen.scratchpad_desc()));
    Step& step = steps_.emplace_back(dnnl::primitive(chosen.get()));
    for (const auto& [role, operand] : operands) {
      if (operand.descriptor.is_zero()) continue;
      const auto& bound = bindings_.emplace_back(operand, dnnl::memory(operand.descriptor, engine(), DNNL_MEMORY_NONE));
      step.arguments.push_back({role, bound.second.get()});
    }
    if (chosen.get_kind() != dnnl::primitive::kind::reorder) name_ = std::string("oneDNN ") + chosen.impl_info_str();
  }

  void reorder(const Operand& from, const Operand& to) {
    add(dnnl::reorder::primitive_desc(engine(), from.descriptor, engine(), to.descriptor, attributes()),
        {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

  /// `source` in the arrangement that a primitive asks for.
  Operand arranged(const Operand& source, const Descriptor& wanted) {
    if (source.descriptor == wanted) return source;
    Operand copy = temporary(wanted);
    reorder(source, copy);
    return copy;
  }

  Kernel kernel() const {
    return {name_, [*this, stream = dnnl::stream(engine())](const Frame& frame) { run(frame, stream); },
            scratch_.bytes()};
  }

 private:
  struct Step {
    dnnl::primitive primitive;
    std::vector<dnnl_exec_arg_t> arguments;
  };

  void run(const Frame& frame, const dnnl::stream& stream) const {
    for (const auto& [operand, memory] : bindings_) {
      memory.set_data_handle(operand.tensor == kAbsent ? operand.scratch.in(frame)
                                                       : frame.at<std::byte>(operand.tensor));
    }
    for (const Step& step : steps_) {
      dnnl::error::wrap_c_api(dnnl_primitive_execute(step.primitive.get(), stream.get(),
                                                     static_cast<int>(step.arguments.size()), step.arguments.data()),
                              "oneDNN could not run a primitive");
    }
  }

  std::string name_;
  ScratchLayout scratch_;
  std::vector<Step> steps_;
  std::vector<std::pair<Operand, dnnl::memory>> bindings_;
};

using Operand = Sequence::Operand;

/// What the three passes of a convolution share.
struct Convolution {
  Convolution(const Graph& graph, const op::Window& sliding, std::int64_t groups, TensorId x_id, TensorId w_id,
              TensorId bias_id, TensorId y_id)
      : window(sliding),
        gaps(sliding.dilations),
        x{channels_last(graph[x_id].shape), x_id},
        bias{bias_id == kAbsent ? Descriptor() : row_major(graph[bias_id].shape), bias_id},
        y{channels_last(graph[y_id].shape), y_id} {
    for (auto& gap : gaps) --gap;
    Shape filters = graph[w_id].shape;
    if (groups > 1) {
      filters[0] /= groups;
      filters.insert(filters.begin(), groups);
    }
    w = {row_major(filters), w_id};
    any_w = {filters, kFloat, Tag::any};
  }

  dnnl::convolution_forward::primitive_desc forward(bool relu = false) const {
    return {engine(),
            dnnl::prop_kind::forward_training,
            kDirect,
            x.descriptor,
            any_w,
            bias.descriptor,
            y.descriptor,
            window.strides,
            gaps,
            window.pads_begin,
            window.pads_end,
            attributes(relu)};
  }

  const op::Window& window;
  Shape gaps;  // oneDNN's dilations count from 0
  Operand x;
  Operand w;
  Operand bias;
  Operand y;
  Descriptor any_w;
};

Kernel conv_forward(const Site& site, const op::Conv& conv) {
  const Node& node = site.node;
  const Convolution c(site.graph, conv.window, conv.groups, node.input(0), node.input(1), node.input(2),
                      node.output(0));
  const auto chosen = c.forward(conv.relu);
  Sequence sequence;
  const Operand w = sequence.arranged(c.w, chosen.weights_desc());
  sequence.add(chosen, {{DNNL_ARG_SRC, c.x}, {DNNL_ARG_WEIGHTS, w}, {DNNL_ARG_BIAS, c.bias}, {DNNL_ARG_DST, c.y}});
  return sequence.kernel();
}

Kernel conv_input_gradient(const Site& site, const op::ConvInputGrad& grad) {
  const Node& node = site.node;
  const Convolution c(site.graph, grad.window, grad.groups, node.output(0), node.input(1), kAbsent, node.input(0));
  const dnnl::convolution_backward_data::primitive_desc chosen(
      engine(), kDirect, c.x.descriptor, c.any_w, c.y.descriptor, c.window.strides, c.gaps, c.window.pads_begin,
      c.window.pads_end, c.forward(), attributes());
  Sequence sequence;
  const Operand w = sequence.arranged(c.w, chosen.weights_desc());
  const bool adds = node.input(2) != kAbsent;
  const Operand dx = adds ? sequence.temporary(c.x.descriptor) : c.x;
  sequence.add(chosen, {{DNNL_ARG_DIFF_DST, c.y}, {DNNL_ARG_WEIGHTS, w}, {DNNL_ARG_DIFF_SRC, dx}});
  Kernel kernel = sequence.kernel();
  if (adds) {
    kernel.run = [site, convolve = kernel.run, part = dx.scratch](const Frame& frame) {
      convolve(frame);
      add_arrays(site.team, reinterpret_cast<const float*>(part.in(frame)), frame.at(site.node.input(2)),
                 frame.at(site.node.output(0)), site.output().count());
    };
  }
  return kernel;
}

Kernel conv_weight_gradient(const Site& site, const op::ConvWeightGrad& grad) {
  const Node& node = site.node;
  const Convolution c(site.graph, grad.window, grad.groups, node.input(0), node.output(0), node.output(1),
                      node.input(1));
  const dnnl::convolution_backward_weights::primitive_desc chosen(
      engine(), kDirect, c.x.descriptor, c.any_w, c.bias.descriptor, c.y.descriptor, c.window.strides, c.gaps,
      c.window.pads_begin, c.window.pads_end, c.forward(), attributes());
  Sequence sequence;
  const Operand dw = sequence.temporary(chosen.diff_weights_desc());
  sequence.add(
      chosen,
      {{DNNL_ARG_SRC, c.x}, {DNNL_ARG_DIFF_DST, c.y}, {DNNL_ARG_DIFF_WEIGHTS, dw}, {DNNL_ARG_DIFF_BIAS, c.bias}});
  sequence.reorder(dw, c.w);
  return sequence.kernel();
}

Kernel matrix_product(const Site& site, const op::MatMul& matmul) {
  const auto matrix = [&](TensorId id, bool transposed) {
    const Descriptor stored = row_major(site.graph[id].shape);
    std::vector<int> axes(stored.get_ndims());
    std::iota(axes.begin(), axes.end(), 0);
    if (transposed) std::swap(axes.rbegin()[0], axes.rbegin()[1]);
    return Operand{stored.permute_axes(axes), id};
  };
  const Node& node = site.node;
  const Operand a = matrix(node.input(0), matmul.transpose_a);
  const Operand b = matrix(node.input(1), matmul.transpose_b);
  const Operand y = matrix(node.output(0), false);
  Operand bias;
  if (node.input(2) != kAbsent) {
    Shape row(site.output().shape.size(), 1);
    row.back() = site.output().shape.back();
    bias = {row_major(row), node.input(2)};
  }
  Sequence sequence;
  sequence.add(dnnl::matmul::primitive_desc(engine(), a.descriptor, b.descriptor, bias.descriptor, y.descriptor,
                                            attributes(matmul.relu)),
               {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_BIAS, bias}, {DNNL_ARG_DST, y}});
  return sequence.kernel();
}

Kernel activation(const Site& site, const op::Unary& unary) {
  const Descriptor flat = row_major({site.output().count()});
  const auto algorithm =
      unary.function == op::UnaryFunction::tanh ? dnnl::algorithm::eltwise_tanh : dnnl::algorithm::eltwise_logistic;
  Sequence sequence;
  sequence.add(dnnl::eltwise_forward::primitive_desc(engine(), dnnl::prop_kind::forward_inference, algorithm, flat,
                                                     flat, attributes()),
               {{DNNL_ARG_SRC, {flat, site.node.input(0)}}, {DNNL_ARG_DST, {flat, site.node.output(0)}}});
  return sequence.kernel();
}

}  // namespace

Kernel onednn_kernel(const Site& site) {
  const Op& op = site.node.op;
  if (const auto* conv = std::get_if<op::Conv>(&op)) return conv_forward(site, *conv);
  if (const auto* grad = std::get_if<op::ConvInputGrad>(&op)) return conv_input_gradient(site, *grad);
  if (const auto* grad = std::get_if<op::ConvWeightGrad>(&op)) return conv_weight_gradient(site, *grad);
  if (const auto* matmul = std::get_if<op::MatMul>(&op)) return matrix_product(site, *matmul);
  return activation(site, site.op<op::Unary>());
}

}  // namespace windlass::cpu
