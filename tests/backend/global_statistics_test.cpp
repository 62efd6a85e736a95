// Workers that share their statistics, against one BatchNorm over the whole batch.

#include "graph/global_statistics.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <barrier>
#include <cmath>
#include <numeric>
#include <thread>

#include "backend/backends.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/op_check.hpp"
#include "backend/windows.hpp"

namespace windlass::testing {
namespace {

/// Sums over threads, in the order of their places.
class Meeting {
 public:
  explicit Meeting(std::size_t size) : barrier_(static_cast<std::ptrdiff_t>(size)), given_(size) {}

  void sum(std::size_t place, std::span<float> values) {
    given_[place].assign(values.begin(), values.end());
    barrier_.arrive_and_wait();
    std::ranges::fill(values, 0.0F);
    for (const auto& given : given_) {
      EXPECT_EQ(given.size(), values.size());
      std::ranges::transform(values, given, values.begin(), std::plus());
    }
    barrier_.arrive_and_wait();
  }

 private:
  std::barrier<> barrier_;
  std::vector<std::vector<float>> given_;
};

TensorId normalize(OpCheck& check, TensorId x, bool affine) {
  const Shape channels{check.graph[x].shape[1]};
  const std::int64_t count = check.graph[x].count() / channels[0];
  const TensorId scale = affine ? check.variable(channels, 0.5F, 1.5F) : kAbsent;
  const TensorId shift = affine ? check.variable(channels) : kAbsent;
  const auto outputs = check.graph.apply_all(op::BatchNorm{0.01F}, {x, scale, shift}, "norm");
  const op::Blend unbiased{0.1F, unbiasing_factor(static_cast<double>(count)), true};
  check.graph.apply_all(op::Blend{0.1F, 1}, {check.running(channels), outputs[1]}, "norm");
  check.graph.apply_all(unbiased, {check.running(channels), outputs[2]}, "norm");
  return outputs[0];
}

/// Some rows of a batch through three BatchNorms. The whole batch is a variable, so its gradient is checked too. Its
/// mean is large enough to drown a variance that is taken from sums of plain squares.
struct Worker {
  static constexpr std::int64_t kOutputs = 4;

  Worker(std::int64_t total, Range rows) {
    y = check.apply(op::Slice{0, rows.begin, rows.end}, {check.variable({total, 3, 4, 4}, 30, 31)});
    y = normalize(check, convolve(check, normalize(check, y, false), 5, square(3, 1, 1), false), true);
    y = check.apply(op::Reshape{{rows.size(), 80}}, {check.apply(op::Unary{op::UnaryFunction::tanh}, {y})});
    y = normalize(check, check.apply(op::MatMul{}, {y, check.variable({80, kOutputs})}), true);
    for (std::int64_t i = rows.begin * kOutputs; i < rows.end * kOutputs; ++i) {
      dy.push_back(std::sin(static_cast<float>(i * i)));
    }
  }

  /// Three times, since a GPU first runs its work, then records it, then replays it.
  void run(Backend& backend, std::function<void(std::span<float>)> sum_over_workers = {}) {
    const auto program = check.compile_training(backend, y, dy);
    RunArguments arguments = check.arguments();
    arguments.sum_over_workers = std::move(sum_over_workers);
    for (int i = 0; i < kRuns; ++i) program->run(arguments);
    outputs.assign(program->result(0).begin(), program->result(0).end());
  }

  static constexpr int kRuns = 3;
  OpCheck check;
  TensorId y = kAbsent;
  std::vector<float> dy;
  std::vector<float> outputs;
};

void join_with_zeros(Meeting& meeting, std::size_t place, std::int64_t total) {
  Worker one(total, {0, 1});
  Graph& graph = one.check.graph;
  use_global_statistics(graph, 1, total);
  const TensorId loss = sum_all(graph, one.y, "loss");
  const auto lengths = worker_sum_lengths(plan_training(graph, {}, {loss}, one.check.parameters).graph);
  for (int run = 0; run < Worker::kRuns; ++run) {
    for (const std::int64_t length : lengths) {
      std::vector<float> zeros(length);
      meeting.sum(place, zeros);
    }
  }
}

Values as_values(const std::vector<float>& floats) { return {floats.begin(), floats.end()}; }

TEST_P(EveryBackend, GlobalStatisticsAreThoseOfTheWholeBatch) {
  const Tolerance tolerance = tolerance_for(backend().precision());
  for (const Shape& shares : {Shape{6}, Shape{4, 4}, Shape{5, 0, 1, 3}, Shape{1, 1, 1, 1, 1, 1, 0}}) {
    SCOPED_TRACE(to_string(shares));
    const std::int64_t total = std::reduce(shares.begin(), shares.end());
    Worker whole(total, {0, total});
    whole.run(*make_cpu_backend(1));

    Meeting meeting(shares.size());
    std::vector<std::unique_ptr<Worker>> workers;
    std::vector<std::jthread> threads;
    Range rows;
    for (std::size_t place = 0; place < shares.size(); ++place) {
      rows = {rows.end, rows.end + shares[place]};
      if (rows.empty()) {
        threads.emplace_back(join_with_zeros, std::ref(meeting), place, total);
        continue;
      }
      Worker* worker = workers.emplace_back(std::make_unique<Worker>(total, rows)).get();
      use_global_statistics(worker->check.graph, rows.size(), total);
      threads.emplace_back([=, this, &meeting] {
        worker->run(*make_backend(), [&](std::span<float> values) { meeting.sum(place, values); });
      });
    }
    threads.clear();

    std::vector<float> outputs;
    std::vector<float> gradients(whole.check.gradients.size());
    for (const auto& worker : workers) {
      outputs.insert(outputs.end(), worker->outputs.begin(), worker->outputs.end());
      std::ranges::transform(gradients, worker->check.gradients, gradients.begin(), std::plus());
      EXPECT_LE(relative_error(worker->check.buffers, as_values(whole.check.buffers)), tolerance.values);
    }
    EXPECT_LE(relative_error(outputs, as_values(whole.outputs)), tolerance.values);
    for (const Parameter& parameter : whole.check.parameters.all()) {
      if (parameter.kind != Parameter::Kind::trained) continue;
      const auto expected = whole.check.arguments().arenas.gradients.subspan(parameter.offset, parameter.count());
      EXPECT_LE(relative_error(std::span(gradients).subspan(parameter.offset, parameter.count()),
                               {expected.begin(), expected.end()}),
                tolerance.gradients)
          << parameter.name;
    }
  }
}

}  // namespace
}  // namespace windlass::testing
