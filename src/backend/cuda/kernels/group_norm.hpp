#pragma once

#include <cstdint>

#include "backend/cuda/kernels/elementwise.hpp"

namespace windlass::cuda {

/// A channels-last input of GroupNorm. Groups are numbered through the whole batch.
struct GroupInput {
  op::GroupNorm norm;
  std::int64_t channels;
  std::int64_t pixels;
  Array x, mean, factor, scale, shift;

  WINDLASS_PORTABLE std::int64_t width() const { return channels / norm.groups; }
  WINDLASS_PORTABLE float group_size() const { return static_cast<float>(pixels * width()); }

  WINDLASS_PORTABLE std::int64_t group_of(std::int64_t i) const {
    return i / (pixels * channels) * norm.groups + i % channels / width();
  }
  WINDLASS_PORTABLE std::int64_t element(std::int64_t group, std::int64_t member) const {
    return (group / norm.groups * pixels + member / width()) * channels + group % norm.groups * width() +
           member % width();
  }

  WINDLASS_PORTABLE float gain(std::int64_t i) const { return scale ? scale[i % channels] : 1; }
  WINDLASS_PORTABLE float normalised(std::int64_t i) const { return (x[i] - mean[group_of(i)]) * factor[group_of(i)]; }
  WINDLASS_PORTABLE float affine(std::int64_t i) const {
    return normalised(i) * gain(i) + (shift ? shift[i % channels] : 0);
  }

  /// The gradient before the activation.
  WINDLASS_PORTABLE float gradient(Array dy, std::int64_t i) const {
    return FunctionOfTwo<op::UnaryGrad>{{norm.activation}}(dy[i], affine(i));
  }
};

/// Sums about each group's first value, so that a large mean does not drown the variance.
struct GroupMoments : Adding {
  GroupInput in;

  WINDLASS_PORTABLE Pair term(std::int64_t group, std::int64_t member) const {
    const float value = in.x[in.element(group, member)] - in.x[in.element(group, 0)];
    return {value, value * value};
  }
  WINDLASS_PORTABLE void store(std::int64_t group, Pair total) const {
    const float offset = total.first / in.group_size();
    in.mean.set(group, in.x[in.element(group, 0)] + offset);
    in.factor.set(group, 1 / sqrtf(maths::relu(total.second / in.group_size() - offset * offset) + in.norm.epsilon));
  }
};

struct GroupNormForward {
  std::int64_t count;
  GroupInput in;
  Array y;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    y.set(i, UnaryFunction{in.norm.activation}(in.affine(i), 0));
  }
};

struct GroupGradientMeans : Adding {
  GroupInput in;
  Array dy;
  Pair* means;

  WINDLASS_PORTABLE Pair term(std::int64_t group, std::int64_t member) const {
    const std::int64_t i = in.element(group, member);
    const float gradient = in.gradient(dy, i) * in.gain(i);
    return {gradient, gradient * in.normalised(i)};
  }
  WINDLASS_PORTABLE void store(std::int64_t group, Pair total) const {
    means[group] = {total.first / in.group_size(), total.second / in.group_size()};
  }
};

struct GroupChannelSums : Adding {
  GroupInput in;
  Array dy, dscale, dshift;

  WINDLASS_PORTABLE Pair term(std::int64_t channel, std::int64_t pixel) const {
    const std::int64_t i = pixel * in.channels + channel;
    const float gradient = in.gradient(dy, i);
    return {gradient, gradient * in.normalised(i)};
  }
  WINDLASS_PORTABLE void store(std::int64_t channel, Pair total) const {
    dshift.set(channel, total.first);
    dscale.set(channel, total.second);
  }
};

struct GroupNormBackward {
  std::int64_t count;
  GroupInput in;
  const Pair* means;
  Array dy, dx;

  WINDLASS_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t group = in.group_of(i);
    const float centred = in.gradient(dy, i) * in.gain(i) - means[group].first;
    dx.set(i, (centred - in.normalised(i) * means[group].second) * in.factor[group]);
  }
};

}  // namespace windlass::cuda
