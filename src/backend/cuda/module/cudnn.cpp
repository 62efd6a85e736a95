// The only file that includes cudnn-frontend, which is slow to compile.

#include "backend/cuda/module/cudnn.hpp"

#include <cudnn_frontend.h>

#include <unordered_map>
#include <utility>
#include <vector>

namespace windlass::cuda {
namespace {

namespace fe = cudnn_frontend;
using Value = std::shared_ptr<fe::graph::Tensor_attributes>;
constexpr auto kFloat = fe::DataType_t::FLOAT;

/// Beyond this, an engine's scratch memory costs more batch than its speed is worth.
constexpr std::int64_t kMostScratchBytes = std::int64_t{1} << 30;

void check_cudnn(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("cuDNN, ") + doing + ": " + cudnnGetErrorString(status));
}

Shape per_channel(const Shape& shape) {
  Shape channels(shape.size(), 1);
  channels[1] = shape[1];
  return channels;
}

/// The GPU that engines are chosen for: the handle's or, without one, the one described.
struct Target {
  cudnnHandle_t handle;
  const std::vector<std::uint8_t>& described;
};

/// The engines that may be taken.
struct Search {
  std::vector<fe::HeurMode_t> heuristics{fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK};
  std::vector<fe::NumericalNote_t> barred_notes{fe::NumericalNote_t::NONDETERMINISTIC,
                                                fe::NumericalNote_t::DOWN_CONVERT_INPUTS,
                                                fe::NumericalNote_t::REDUCED_PRECISION_REDUCTION};
};

void require(fe::error_t status, const char* what) {
  if (status.is_bad())
    throw std::logic_error(std::string("internal error: cuDNN rejects ") + what + ": " + status.get_message());
}

/// One cuDNN graph, whose real tensors are numbered as the request's operands.
class Pattern {
 public:
  explicit Pattern(bool half) : type_(half ? fe::DataType_t::BFLOAT16 : kFloat) {
    graph_->set_io_data_type(type_).set_intermediate_data_type(kFloat).set_compute_data_type(kFloat);
  }

  fe::graph::Graph* operator->() const { return graph_.get(); }

  Value input(int operand, const Shape& shape) { return bind(graph_->tensor({}), operand, shape, type_); }
  Value channel_input(int operand, const Shape& shape) {
    return bind(graph_->tensor({}), operand, per_channel(shape), kFloat);
  }

  void output(const Value& value, int operand, const Shape& shape) {
    bind(value, operand, shape, type_)->set_output(true);
  }
  void channel_output(const Value& value, int operand, const Shape& shape) {
    bind(value, operand, per_channel(shape), kFloat)->set_output(true);
  }

  Value add(const Value& a, const Value& b) const {
    return graph_->pointwise(a, b, fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::ADD));
  }
  Value relu(const Value& x) const {
    return graph_->pointwise(x, fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::RELU_FWD));
  }

  /// Takes the first engine that the heuristics offer and that is not barred.
  std::optional<Routine> build(const Target& target, const Search& search) const {
    cudnnHandle_t handle = target.handle;
    if (handle == nullptr) {
      const auto properties = std::make_shared<fe::DeviceProperties>();
      require(properties->deserialize(target.described), "a GPU's description");
      graph_->set_device_properties(properties);
    }
    require(graph_->validate(), "a graph");
    if (graph_->build_operation_graph(handle).is_bad() || graph_->create_execution_plans(search.heuristics).is_bad()) {
      return {};
    }
    graph_->deselect_numeric_notes(search.barred_notes);
    if (graph_->deselect_workspace_greater_than(kMostScratchBytes).check_support().is_bad()) return {};
    if (handle == nullptr) return Routine{};

    std::int64_t scratch_bytes = 0;
    if (graph_->build_plans(fe::BuildPlanPolicy_t::HEURISTICS_CHOICE).is_bad() ||
        graph_->get_workspace_size(scratch_bytes).is_bad()) {
      return {};
    }
    const auto run = [handle, graph = graph_, used = used_](const Operands& operands, void* scratch) {
      std::unordered_map<std::int64_t, void*> addresses;
      for (const int operand : used) addresses[uid_of(operand)] = operands.at(operand);
      if (auto status = graph->execute(handle, addresses, scratch); status.is_bad()) {
        throw std::runtime_error("cuDNN, running an engine: " + status.get_message());
      }
    };
    return Routine{run, scratch_bytes};
  }

 private:
  static std::int64_t uid_of(int operand) { return operand + 1; }

  Value bind(Value value, int operand, const Shape& shape, fe::DataType_t type) {
    value->set_uid(uid_of(operand)).set_dim(shape).set_stride(channels_last_strides(shape)).set_data_type(type);
    value->set_name("operand " + std::to_string(operand)).set_alignment(kOperandAlignment);
    used_.push_back(operand);
    return value;
  }

  fe::DataType_t type_;
  std::shared_ptr<fe::graph::Graph> graph_ = std::make_shared<fe::graph::Graph>();
  std::vector<int> used_;
};

template <typename Attributes>
Attributes window_of(const Convolution& c) {
  Attributes attributes;
  attributes.set_pre_padding(c.pads_begin).set_post_padding(c.pads_end).set_stride(c.strides).set_dilation(c.dilations);
  attributes.set_convolution_mode(fe::ConvolutionMode_t::CROSS_CORRELATION);
  return attributes;
}

std::optional<Routine> build(const Target& target, const Convolution& c) {
  const bool fused = c.bias || c.relu;
  if (fused && c.w[1] == 1 && c.x[1] > 1) return {};  // the engines made for depthwise convolutions fuse nothing
  Pattern pattern(c.precision == Precision::bf16);
  if (c.pass == Convolution::Pass::forward) {
    Value y = pattern->conv_fprop(pattern.input(0, c.x), pattern.input(1, c.w),
                                  window_of<fe::graph::Conv_fprop_attributes>(c));
    if (c.bias) y = pattern.add(y, pattern.channel_input(3, c.y));
    pattern.output(c.relu ? pattern.relu(y) : y, 2, c.y);
  } else if (c.pass == Convolution::Pass::input_gradient) {
    const auto window = window_of<fe::graph::Conv_dgrad_attributes>(c);
    pattern.output(pattern->conv_dgrad(pattern.input(2, c.y), pattern.input(1, c.w), window), 0, c.x);
  } else {
    const auto window = window_of<fe::graph::Conv_wgrad_attributes>(c);
    pattern.output(pattern->conv_wgrad(pattern.input(2, c.y), pattern.input(0, c.x), window), 1, c.w);
  }

  Search search;
  // A fused engine of last resort is slower than a good plain one followed by our own epilogue.
  if (fused) search.heuristics = {fe::HeurMode_t::A};
  // On fp32 operands, tensor cores mean TF32.
  if (c.precision == Precision::fp32) search.barred_notes.push_back(fe::NumericalNote_t::TENSOR_CORE);
  return pattern.build(target, search);
}

std::optional<Routine> build(const Target& target, const Normalization& n) {
  Pattern pattern(n.half);
  const Value x = pattern.input(0, n.shape);
  const Value scale = pattern.channel_input(1, n.shape);
  if (n.backward) {
    fe::graph::Batchnorm_backward_attributes attributes;
    attributes.set_saved_mean_and_inv_variance(pattern.channel_input(2, n.shape), pattern.channel_input(3, n.shape));
    const auto [dx, dscale, dshift] = pattern->batchnorm_backward(pattern.input(4, n.shape), x, scale, attributes);
    pattern.channel_output(dshift, 5, n.shape);
    pattern.channel_output(dscale, 6, n.shape);
    pattern.output(dx, 7, n.shape);
  } else {
    Value epsilon = pattern->tensor(n.epsilon);
    fe::graph::Batchnorm_attributes attributes;
    attributes.set_epsilon(epsilon);
    const auto outputs = pattern->batchnorm(x, scale, pattern.channel_input(5, n.shape), attributes);
    pattern.channel_output(outputs[1], 2, n.shape);
    pattern.channel_output(outputs[2], 3, n.shape);
    const Value y = n.addend ? pattern.add(outputs[0], pattern.input(6, n.shape)) : outputs[0];
    pattern.output(n.relu ? pattern.relu(y) : y, 4, n.shape);
  }
  return pattern.build(target, {});
}

template <typename Request>
std::optional<Routine> cached(const Target& target, std::map<Request, std::optional<Routine>>& known,
                              const Request& request) {
  const auto found = known.find(request);
  return (found != known.end() ? found : known.emplace(request, build(target, request)).first)->second;
}

}  // namespace

Cudnn::Cudnn(cudaStream_t stream) {
  check_cudnn(cudnnCreate(handle_.out()), "starting");
  check_cudnn(cudnnSetStream(handle_.get(), stream), "choosing a stream");
}

std::optional<Routine> Cudnn::prepare(const Convolution& request) {
  return cached({handle_.get(), described_}, convolutions_, request);
}

std::optional<Routine> Cudnn::prepare(const Normalization& request) {
  return cached({handle_.get(), described_}, normalizations_, request);
}

}  // namespace windlass::cuda
