#include "train/profile.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "base/pages.hpp"
#include "base/text.hpp"
#include "train/stopwatch.hpp"

namespace windlass {
namespace {

constexpr std::size_t kFewestRuns = 5;
constexpr std::size_t kMostRuns = 1000;
constexpr double kSeconds = 1.5;

/// Zeros and ones, which serve as pixels and as labels.
Pages made_up(const Tensor& feed) {
  Pages values(feed.bytes());
  const RandomKey key = RandomKey{}.fork(feed.name);
  for (std::int64_t i = 0; i < feed.count(); ++i) {
    const auto bit = static_cast<std::uint8_t>(key.below(2, i));
    if (feed.type == ElementType::u8) values.as<std::uint8_t>()[i] = bit;
    if (feed.type == ElementType::f32) values.as<float>()[i] = bit;
  }
  return values;
}

std::vector<KernelTime> median_times(Program& program, const RunArguments& arguments) {
  std::vector<std::vector<KernelTime>> runs;
  const Stopwatch watch;
  while (runs.size() < kFewestRuns || (runs.size() < kMostRuns && watch.seconds() < kSeconds)) {
    runs.push_back(program.profile(arguments));
  }
  std::vector<KernelTime> medians = runs[0];
  std::vector<double> seconds(runs.size());
  for (std::size_t i = 0; i < medians.size(); ++i) {
    std::ranges::transform(runs, seconds.begin(), [&](const auto& run) { return run[i].seconds; });
    std::ranges::sort(seconds);
    medians[i].seconds = seconds[seconds.size() / 2];
  }
  return medians;
}

}  // namespace

std::string profile_net(const Model& model, Phase phase, std::int64_t batch, int threads) {
  const ParameterTable& parameters = model.parameters();
  const Pages weights(parameters.weight_count() * sizeof(float));
  const Pages gradients(weights.size());
  const Pages buffers(parameters.buffer_count() * sizeof(float));
  const Arenas arenas{weights.as<float>(), gradients.as<float>(), buffers.as<float>()};
  parameters.initialize(arenas, RandomKey{});

  const Net net = model.build(phase, batch);
  const Plan plan = phase == Phase::train ? plan_training(net, parameters) : plan_inference(net);
  std::vector<Pages> samples;
  std::vector<const void*> feeds;
  feeds.reserve(plan.graph.feeds.size());
  for (const TensorId feed : plan.graph.feeds)
    feeds.push_back(samples.emplace_back(made_up(plan.graph[feed])).as().data());

  const auto backend = make_cpu_backend(threads);
  auto times = median_times(*backend->compile(plan), {feeds, arenas});
  KernelTime total{"total"};
  for (const KernelTime& time : times) {
    total.flops += time.flops;
    total.seconds += time.seconds;
  }
  times.push_back(total);

  const double peak = measure_cpu_peak(threads);
  std::vector<std::vector<std::string>> rows{{"layer", "ops", "kernel", "ms", "of step", "of peak"}};
  for (const KernelTime& time : times) {
    rows.push_back({time.layer, time.ops, time.kernel, fmt::format("{:.3f}", 1e3 * time.seconds),
                    fmt::format("{:.1f}%", 100 * time.seconds / total.seconds),
                    time.flops > 0 ? fmt::format("{:.0f}%", 100 * time.flops / time.seconds / peak) : "-"});
  }
  return fmt::format(
      "{} over a batch of {} on {}, whose peak is {:.0f} GFLOP/s\n{}"
      "The share of peak counts the operations of a direct method, so Winograd and sparse kernels can pass 100%.\n",
      phase == Phase::train ? "Forward and backward" : "Forward", batch, backend->description(), peak / 1e9,
      text_table(rows, 3));
}

}  // namespace windlass
