#include "backend/cpu/kernel.hpp"

namespace windlass::cpu {
namespace {

bool is_transcendental(const Site& site) {
  if (!site.node.is<op::Unary>()) return false;
  const auto function = site.op<op::Unary>().function;
  return function == op::UnaryFunction::sigmoid || function == op::UnaryFunction::tanh;
}

}  // namespace

Kernel choose_kernel(const Site& site) {
  const Node& node = site.node;
  if (node.is<op::Conv, op::ConvInputGrad, op::ConvWeightGrad, op::MatMul>() || is_transcendental(site)) {
    return onednn_kernel(site);
  }
  if (node.is<op::Pool, op::PoolGrad>()) return pooling_kernel(site);
  if (node.is<op::BatchNorm, op::BatchNormGrad>()) return batch_norm_kernel(site);
  if (node.is<op::Dropout, op::Preprocess>()) return per_sample_kernel(site);
  if (node.is<op::Softmax, op::CrossEntropy, op::CrossEntropyGrad, op::TopKHits>()) return classify_kernel(site);
  return elementwise_kernel(site);
}

}  // namespace windlass::cpu
