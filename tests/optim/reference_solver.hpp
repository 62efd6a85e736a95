#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "optim/settings.hpp"

namespace windlass::testing {

inline constexpr std::array kAllRules{UpdateRule::sgd,     UpdateRule::nesterov, UpdateRule::adagrad,
                                      UpdateRule::rmsprop, UpdateRule::adadelta, UpdateRule::adam};

/// Caffe's solvers, one weight at a time in double precision, sharing no code with the product.
class ReferenceSolver {
 public:
  ReferenceSolver(OptimizerSettings settings, std::vector<Segment> segments, std::span<const float> start)
      : weights(start.begin(), start.end()),
        settings_(std::move(settings)),
        segments_(std::move(segments)),
        start_(weights),
        first_(weights.size()),
        second_(weights.size()) {}

  void step(const std::vector<double>& gradients, double rate) {
    ++steps_;
    double squares = 0;
    for (const double gradient : gradients) squares += gradient * gradient;
    const bool clipped = settings_.clip_norm && std::sqrt(squares) > *settings_.clip_norm;
    const double scale = clipped ? *settings_.clip_norm / std::sqrt(squares) : 1;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      Segment own;
      for (const auto& segment : segments_) {
        if (std::cmp_less_equal(segment.range.begin, i) && std::cmp_less(i, segment.range.end)) own = segment;
      }
      const double sign = weights[i] == 0 ? 0 : std::copysign(1, weights[i]);
      const double decay =
          double{settings_.weight_decay} * own.decay_multiplier * (settings_.l1_decay ? sign : weights[i]);
      weights[i] -= change(gradients[i] * scale + decay, rate * own.rate_multiplier, first_[i], second_[i]);
    }
  }

  /// How far `actual` is from our weights, as a share of how far ours have moved.
  double relative_error(std::span<const float> actual) const {
    double error = 0;
    double moved = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      error += std::pow(actual[i] - weights[i], 2);
      moved += std::pow(start_[i] - weights[i], 2);
    }
    return error == 0 ? 0 : std::sqrt(error / moved);
  }

  std::vector<double> weights;

 private:
  double change(double g, double rate, double& h, double& v) const {
    const double mu = settings_.momentum;
    const double delta = settings_.delta;
    switch (settings_.rule) {
      case UpdateRule::sgd:
        return h = mu * h + rate * g;
      case UpdateRule::nesterov: {
        const double old = std::exchange(h, mu * h + rate * g);
        return (1 + mu) * h - mu * old;
      }
      case UpdateRule::adagrad:
        h += g * g;
        return rate * g / (std::sqrt(h) + delta);
      case UpdateRule::rmsprop:
        h = settings_.rms_decay * h + (1.0 - settings_.rms_decay) * g * g;
        return rate * g / (std::sqrt(h) + delta);
      case UpdateRule::adadelta: {
        h = mu * h + (1 - mu) * g * g;
        const double d = g * std::sqrt((v + delta) / (h + delta));
        v = mu * v + (1 - mu) * d * d;
        return rate * d;
      }
      case UpdateRule::adam:
        break;
    }
    const double beta = settings_.momentum2;
    h = mu * h + (1 - mu) * g;
    v = beta * v + (1 - beta) * g * g;
    return rate * std::sqrt(1 - std::pow(beta, steps_)) / (1 - std::pow(mu, steps_)) * h / (std::sqrt(v) + delta);
  }

  OptimizerSettings settings_;
  std::vector<Segment> segments_;
  std::vector<double> start_;
  std::vector<double> first_;
  std::vector<double> second_;
  int steps_ = 0;
};

}  // namespace windlass::testing
