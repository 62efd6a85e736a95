#include "backend/cpu/kernel_choice.hpp"

#include <algorithm>
#include <cmath>

#include "backend/cpu/conv/cost_model.hpp"
#include "backend/cpu/conv/volume.hpp"
#include "backend/cpu/dense.hpp"
#include "backend/cpu/depthwise.hpp"
#include "backend/cpu/tall_product.hpp"

namespace windlass::cpu {
namespace {

using Method = ConvolutionMethod;

bool is_transcendental(const Node& node) {
  const auto* unary = std::get_if<op::Unary>(&node.op);
  return unary != nullptr && unary->function == op::UnaryFunction::tanh;
}

Kernel worker_sum_kernel(const Site& site) {
  return {"sum over workers", [site](const Frame& frame) {
            const std::span sums(frame.at(site.node.output(0)), site.output().count());
            std::copy_n(frame.at(site.node.input(0)), sums.size(), sums.begin());
            (*frame.sum_over_workers)(sums);
          }};
}

class Chooser {
 public:
  Chooser(const Graph& graph, const Team& team, std::optional<Method> preferred)
      : graph_(graph), team_(team), preferred_(preferred), uses_(count_uses(graph)) {}

  std::vector<Kernel> choose() {
    for (std::span rest(graph_.nodes); !rest.empty();) {
      auto kernels = rest.size() > 1 ? for_pair(rest[0], rest[1]) : std::vector<Kernel>();
      const auto done = rest.first(kernels.empty() ? 1 : 2);
      if (kernels.empty()) kernels = for_node(rest[0]);
      for (Kernel& kernel : kernels) {
        kernel.nodes = done;
        if (kernel.streamed.empty()) kernel.whole = done[0].tensors();
        std::erase(kernel.streamed, kAbsent);
        std::erase(kernel.whole, kAbsent);
        chosen_.push_back(std::move(kernel));
      }
      rest = rest.subspan(done.size());
    }
    return std::move(chosen_);
  }

 private:
  struct Choice {
    Method method;
    double cycles;
  };

  Choice best(const Convolution& conv) const {
    Choice cheapest{Method::onednn, INFINITY};
    for (const Method method :
         {Method::onednn, Method::direct, Method::winograd_2, Method::winograd_4, Method::winograd_5}) {
      const double cycles = estimated_cycles(conv, method) * (method == preferred_ ? 1e-6 : 1);
      if (cycles < cheapest.cycles) cheapest = {method, cycles};
    }
    return cheapest;
  }

  /// `node` is the last that the pass covers; if it has a bias gradient, that is summed from `dy`.
  std::vector<Kernel> with_bias_gradient(Kernel kernel, const Node& node, TensorId dy) const {
    std::vector kernels{std::move(kernel)};
    if (node.is<op::ConvWeightGrad>() && node.output(1) != kAbsent) {
      kernels.push_back(channel_sums_kernel(graph_, dy, node.output(1), team_));
    }
    return kernels;
  }

  Kernel own_kernel(const Convolution& conv, Method method) const {
    const auto build = [&](const Convolution& one) {
      return method == Method::direct ? direct_kernel(one, team_) : winograd_kernel(one, winograd_tile(method), team_);
    };
    const bool unstrides = method != Method::direct && conv.stride != Pair{1, 1};
    return unstrides ? unstrided_kernel(conv, team_, build) : grouped_kernel(conv, build);
  }

  std::vector<Kernel> convolve(const Convolution& conv, const Node& node) const {
    const Method method = best(conv).method;
    if (method != Method::onednn) return with_bias_gradient(own_kernel(conv, method), node, conv.dy);
    const auto product = preferred_ == Method::onednn ? std::nullopt : pointwise_gradient_kernel(conv, team_);
    return product ? with_bias_gradient(*product, node, conv.dy) : std::vector{onednn_kernel({graph_, node, team_})};
  }

  std::vector<Kernel> convolve(const Volume& volume, const Node& node) const {
    const Method method = best(volume.stacked()).method;
    if (method == Method::onednn) return {onednn_kernel({graph_, node, team_})};
    const auto build = [&](const Convolution& stacked) { return own_kernel(stacked, method); };
    return with_bias_gradient(volume_kernel(volume, team_, build), node, volume.slice.dy);
  }

  /// Both backward passes of a 3-D convolution at once. Empty if that does not pay.
  std::vector<Kernel> for_volume_pair(const Node& first, const Node& second) const {
    if (!first.is<op::ConvInputGrad>() || !second.is<op::ConvWeightGrad>() || first.input(0) != second.input(1))
      return {};
    const auto weights = describe_volume(graph_, second);
    auto both = describe_volume(graph_, first);
    if (!weights || !both || !both->same_geometry(*weights)) return {};
    const double apart = best(both->stacked()).cycles + best(weights->stacked()).cycles;
    both->slice.x = weights->slice.x;
    both->slice.dw = weights->slice.dw;
    return best(both->stacked()).cycles < apart ? convolve(*both, second) : std::vector<Kernel>();
  }

  /// A weight gradient can share its pass with the node before it. Empty if that does not pay.
  std::vector<Kernel> for_pair(const Node& first, const Node& second) const {
    const auto weights = second.is<op::ConvWeightGrad>() ? describe_convolution(graph_, second) : std::nullopt;
    if (!weights) return for_volume_pair(first, second);
    const double alone = best(*weights).cycles;

    if (first.is<op::PoolGrad>() && first.input(1) != kAbsent && first.output(0) == weights->dy &&
        uses_[weights->dy] == 1) {
      const std::int64_t windows = element_count(std::get<op::PoolGrad>(first.op).pool.output_size);
      if (estimated_sparse_cycles(*weights, windows) > alone) return {};
      return with_bias_gradient(sparse_weight_gradient_kernel(*weights, {graph_, first, team_}), second,
                                first.input(0));
    }

    auto both = first.is<op::ConvInputGrad>() ? describe_convolution(graph_, first) : std::nullopt;
    if (!both || both->dy != weights->dy || !both->same_geometry(*weights)) return {};
    const double apart = best(*both).cycles + alone;
    both->x = weights->x;
    both->dw = weights->dw;
    return best(*both).cycles < apart ? convolve(*both, second) : std::vector<Kernel>();
  }

  std::vector<Kernel> for_node(const Node& node) const {
    const Site site{graph_, node, team_};
    if (const auto depthwise = depthwise_kernel(site)) return with_bias_gradient(*depthwise, node, node.input(1));
    if (const auto conv = describe_convolution(graph_, node)) return convolve(*conv, node);
    if (const auto volume = describe_volume(graph_, node)) return convolve(*volume, node);
    if (auto dense = node.is<op::MatMul>() ? dense_kernel(site) : std::nullopt) return {*dense};
    if (auto tall = node.is<op::MatMul>() ? tall_product_kernel(site) : std::nullopt) return {*tall};
    if (node.is<op::Conv, op::ConvInputGrad, op::ConvWeightGrad, op::MatMul>() || is_transcendental(node)) {
      return {onednn_kernel(site)};
    }
    if (node.is<op::Pool, op::PoolGrad>()) return {pooling_kernel(site)};
    if (node.is<op::BatchNorm, op::BatchNormGrad>()) return batch_norm_kernels(site);
    if (node.is<op::Dropout, op::Preprocess>()) return {per_sample_kernel(site)};
    if (node.is<op::Softmax, op::CrossEntropy, op::CrossEntropyGrad, op::TopKHits>()) return {classify_kernel(site)};
    if (node.is<op::Gather, op::ScatterAdd, op::TopK>()) return {indexing_kernel(site)};
    if (node.is<op::GroupNorm, op::GroupNormGrad>()) return {group_norm_kernel(site)};
    if (node.is<op::Resample>()) return {resample_kernel(site)};
    if (node.is<op::Lrn, op::LrnGrad>()) return {lrn_kernel(site)};
    if (node.is<op::SumOverWorkers>()) return {worker_sum_kernel(site)};
    return {elementwise_kernel(site)};
  }

  const Graph& graph_;
  Team team_;
  std::optional<Method> preferred_;
  std::vector<int> uses_;
  std::vector<Kernel> chosen_;
};

}  // namespace

std::vector<Kernel> choose_kernels(const Graph& graph, const Team& team, std::optional<ConvolutionMethod> preferred) {
  return Chooser(graph, team, preferred).choose();
}

}  // namespace windlass::cpu
