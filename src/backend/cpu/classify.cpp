// Softmax, and the ops that compare class scores with labels.

#include <algorithm>

#include "backend/cpu/kernel.hpp"
#include "backend/geometry.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/classify.cpp"
#include <hwy/foreach_target.h>
// The -inl headers must follow it.
#include <hwy/contrib/algo/transform-inl.h>
#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

using maths::ClassScores;

/// Calls `work(places)` on whole blocks of [classes, inner] scores, which are contiguous.
template <typename Work>
void split_places(const Team& team, const ClassScores& scores, const Work& work) {
  team.split(scores.places / scores.inner, kElementsPerThread / (scores.classes * scores.inner),
             [&](Range blocks, int) { work(Range{blocks.begin * scores.inner, blocks.end * scores.inner}); });
}

/// For scores that fill at least a vector, side by side.
void softmax_row(const float* x, std::int64_t count, float* y) {
  const Floats d;
  Vector highest = hn::LoadU(d, x + count - kLanes);
  for (std::int64_t i = 0; i + kLanes <= count; i += kLanes) highest = hn::Max(highest, hn::LoadU(d, x + i));
  const float top = hn::ReduceMax(d, highest);
  for (std::int64_t i = 0; i < count; ++i) y[i] = maths::exponential(x[i] - top);
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::int64_t i = 0; i < count; ++i) sum += y[i];
  const auto share = static_cast<float>(1 / sum);
  for (std::int64_t i = 0; i < count; ++i) y[i] *= share;
}

void softmax(const Team& team, const ClassScores& scores, const float* x, float* y) {
  const std::int64_t step = scores.inner;
  const std::int64_t span = scores.classes * step;
  split_places(team, scores, [&](Range places) HWY_ATTR {
    if (step == 1 && span >= kLanes) {
      for (std::int64_t i = places.begin * span; i < places.end * span; i += span) softmax_row(x + i, span, y + i);
      return;
    }
    for (std::int64_t place = places.begin; place < places.end; ++place) {
      const std::int64_t first = scores.first_score(place);
      float highest = x[first];
      for (std::int64_t i = first; i < first + span; i += step) highest = std::max(highest, x[i]);
      for (std::int64_t i = first; i < first + span; i += step) y[i] = x[i] - highest;
    }
    hn::Transform(Floats(), y + places.begin * scores.classes, places.size() * scores.classes,
                  [](auto d, auto v) HWY_ATTR { return hn::IfThenElse(hn::IsNaN(v), v, hn::Exp(d, v)); });
    for (std::int64_t place = places.begin; place < places.end; ++place) {
      const std::int64_t first = scores.first_score(place);
      double sum = 0;
      for (std::int64_t i = first; i < first + span; i += step) sum += y[i];
      for (std::int64_t i = first; i < first + span; i += step) y[i] /= static_cast<float>(sum);
    }
  });
}

template <typename Term>
float sum_over_places(const ClassScores& scores, const Term& term) {
  double sum = 0;
  for (std::int64_t place = 0; place < scores.places; ++place) sum += term(place);
  return static_cast<float>(sum);
}

void cross_entropy(const Site& site, const ClassScores& scores, const Frame& frame) {
  const float* labels = frame.at(site.node.input(1));
  float* probabilities = frame.at(site.node.output(1));
  softmax(site.team, scores, frame.at(site.node.input(0)), probabilities);
  *frame.at(site.node.output(0)) =
      sum_over_places(scores, [&](std::int64_t place) { return scores.loss(probabilities, place, labels[place]); });
}

void cross_entropy_gradient(const Site& site, const ClassScores& scores, const Frame& frame) {
  const float scale = *frame.at(site.node.input(0));
  const float* probabilities = frame.at(site.node.input(1));
  const float* labels = frame.at(site.node.input(2));
  float* dx = frame.at(site.node.output(0));
  split_places(site.team, scores, [&](Range places) HWY_ATTR {
    for (std::int64_t place = places.begin; place < places.end; ++place) {
      const std::int64_t first = scores.first_score(place);
      const std::int64_t truth = scores.class_of(labels[place]);
      for (std::int64_t c = 0; c < scores.classes; ++c) {
        const std::int64_t i = first + c * scores.inner;
        dx[i] = scale * ClassScores::loss_gradient(probabilities[i], c, truth);
      }
    }
  });
}

void top_k_hits(const Site& site, const ClassScores& scores, const Frame& frame) {
  const float* x = frame.at(site.node.input(0));
  const float* labels = frame.at(site.node.input(1));
  const std::int64_t k = site.op<op::TopKHits>().k;
  *frame.at(site.node.output(0)) =
      sum_over_places(scores, [&](std::int64_t place) { return scores.in_top(k, x, place, labels[place]) ? 1 : 0; });
}

void plain_softmax(const Site& site, const ClassScores& scores, const Frame& frame) {
  softmax(site.team, scores, frame.at(site.node.input(0)), frame.at(site.node.output(0)));
}

Kernel build(const Site& site) {
  const auto kernel = [&](auto pass, std::size_t scores_input, const op::Classes& classes) {
    const ClassScores scores = class_scores(site.input(scores_input).shape, classes);
    return Kernel{"classify", [=](const Frame& frame) { pass(site, scores, frame); }};
  };
  const Op& op = site.node.op;
  if (const auto* loss = std::get_if<op::CrossEntropy>(&op)) return kernel(cross_entropy, 0, loss->classes);
  if (const auto* grad = std::get_if<op::CrossEntropyGrad>(&op))
    return kernel(cross_entropy_gradient, 1, grad->classes);
  if (const auto* hits = std::get_if<op::TopKHits>(&op)) return kernel(top_k_hits, 0, hits->classes);
  return kernel(plain_softmax, 0, {site.op<op::Softmax>().axis});
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);
Kernel classify_kernel(const Site& site) { return HWY_DYNAMIC_DISPATCH(build)(site); }

}  // namespace windlass::cpu
#endif
