#include "cuda/small_net.hpp"

#include <algorithm>

namespace windlass::testing {
namespace {

constexpr std::int64_t kWidth = 6;
constexpr std::int64_t kClasses = 5;

op::Window window(std::int64_t size, std::int64_t stride, std::int64_t pad) {
  return {{size, size}, {stride, stride}, {pad, pad}, {pad, pad}, {1, 1}};
}

}  // namespace

SmallNet::SmallNet(std::int64_t side) : image_{3, side, side} {
  const Filler random{Filler::Kind::uniform, -0.3F, 0.3F};
  const auto trained = Parameter::Kind::trained;
  const std::int64_t pooled = (side - 1) / 2;
  parameters.add({"stem", {kWidth, 3, 3, 3}, trained, random});
  parameters.add({"stem bias", {kWidth}, trained, random, 2, 0});
  parameters.add({"body", {kWidth, kWidth, 3, 3}, trained, random});
  parameters.add({"scale", {kWidth}, trained, {.a = 1}});
  parameters.add({"shift", {kWidth}, trained, random, 0});
  parameters.add({"variance", {kWidth}, Parameter::Kind::running, {.a = 1}});
  parameters.add({"head", {kClasses, kWidth * pooled * pooled}, trained, random});
  parameters.add({"head bias", {kClasses}, trained, random});
  weights.resize(parameters.weight_count());
  gradients.resize(weights.size());
  buffers.resize(parameters.buffer_count());
  parameters.initialize(arenas(), RandomKey{1});
  for (std::int64_t i = 0; i < kSamples * element_count(image_); ++i) images.push_back(RandomKey{2}.below(256, i));
  for (std::int64_t i = 0; i < kSamples; ++i) labels.push_back(static_cast<float>(i % kClasses));
}

Plan SmallNet::plan(std::int64_t rows) const {
  Net net(std::vector<Field>{{"image", image_, ElementType::u8}, {"label", {}}}, rows);
  Graph& graph = net.graph;
  const auto parameter = [&](const char* name) { return graph.parameter(*parameters.find(name)); };
  const auto apply = [&](const Op& op, const std::vector<TensorId>& inputs) {
    return graph.apply(op, inputs, op_name(op));
  };

  const std::int64_t side = image_[1] - 1;
  const TensorId x =
      apply(op::Preprocess{{side, side}, true, true, 1.0F / 255, RandomKey{3}}, {net.fields[0], net.positions});
  const TensorId stem = apply(op::Conv{window(3, 1, 1)}, {x, parameter("stem"), parameter("stem bias")});
  const auto norm =
      graph.apply_all(op::BatchNorm{}, {apply(op::Conv{window(3, 1, 1)}, {stem, parameter("body")})}, "norm");
  graph.apply_all(op::Blend{0.9F, 0.1F}, {parameter("variance"), norm[2]}, "variance");
  TensorId y = per_channel(graph, op::BinaryFunction::multiply, norm[0], parameter("scale"), "scale");
  y = per_channel(graph, op::BinaryFunction::add, y, parameter("shift"), "shift");
  y = apply(op::Unary{}, {apply(op::Binary{}, {y, stem})});
  y = apply(op::Pool{op::PoolKind::max, window(2, 2, 0), {side / 2, side / 2}}, {y});
  y = apply(op::Dropout{0.25F, RandomKey{4}}, {y, net.positions});
  y = apply(op::Reshape{{rows, graph[y].count() / rows}}, {y});
  y = apply(op::MatMul{false, true}, {y, parameter("head"), parameter("head bias")});
  net.metrics.push_back({.name = "loss", .sum = apply(op::CrossEntropy{}, {y, net.fields[1]}), .loss_weight = 1});
  return plan_training(net, parameters);
}

cuda::TrainingSettings SmallNet::settings(std::int64_t rows, std::int64_t micro_batch,
                                          const OptimizerSettings& optimizer) const {
  cuda::TrainingSettings settings{.plan = [this](std::int64_t count) { return plan(count); },
                                  .field_count = 2,
                                  .weight_count = parameters.weight_count(),
                                  .buffer_count = parameters.buffer_count(),
                                  .optimizer = optimizer};
  for (std::int64_t first = 0; first < rows; first += micro_batch) {
    settings.micro_batches.push_back({first, std::min(rows, first + micro_batch)});
  }
  // The others are left to the default.
  for (const Parameter& each : parameters.all()) {
    if (each.rate_multiplier == 1) continue;
    settings.segments.push_back(
        {{each.offset, each.offset + each.count()}, each.rate_multiplier, each.decay_multiplier});
  }
  return settings;
}

SmallNet::Rows SmallNet::rows(Range positions, std::int64_t global_batch) const {
  Rows rows{.scale = 1 / static_cast<float>(global_batch)};
  const std::int64_t size = element_count(image_);
  for (std::int64_t position = positions.begin; position < positions.end; ++position) {
    const std::int64_t sample = rows.samples.emplace_back(position * 7 % kSamples);
    rows.positions.push_back(position);
    rows.images.insert(rows.images.end(), images.begin() + sample * size, images.begin() + (sample + 1) * size);
    rows.labels.push_back(labels[sample]);
  }
  return rows;
}

}  // namespace windlass::testing
