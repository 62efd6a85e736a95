#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/gradient_sink.hpp"
#include "graph/plan.hpp"

namespace windlass {

/// What products are computed from. Weights, statistics and sums are fp32 in all of them.
enum class Precision : std::uint8_t {
  fp32,
  tf32,  // convolutions and matrix products round their factors to 11 bits
  bf16,  // they round them to 8 bits, and activations are stored so
};

/// What one run of a program works on. All of it is host memory.
struct RunArguments {
  std::span<const void* const> feeds;  // one for each of the graph's feeds, row-major
  Arenas arenas;
  bool accumulate = false;   // add to the gradient arena instead of overwriting it
  bool same_values = false;  // a promise that the weights and buffers are as this back end's last run left them

  /// If set, called on the calling thread as backward proceeds, with falling offsets that end at 0: the gradients from
  /// there on are final, and the weights there may now change.
  std::function<void(std::int64_t from)> on_gradients_finished;

  /// If set, a back end may call it on the calling thread as soon as a result can be read. It may throw, to end the
  /// run.
  std::function<void(std::size_t result)> on_result;

  /// If set, a back end may give it some gradients instead of writing them to the arena. Not with `accumulate`.
  GradientSink* sink = nullptr;

  /// For a plan with op::SumOverWorkers: replaces the values with their sums over the workers, the same bits on each.
  /// Called on the calling thread, forward and backward. Where `on_gradients_finished` falls among these calls differs
  /// between workers, so that must not wait for another worker.
  std::function<void(std::span<float> values)> sum_over_workers;
};

/// The time that one kernel took in one run.
struct KernelTime {
  std::string layer;
  std::string ops;
  std::string kernel;
  double flops = 0;  // of doing its work directly, which a kernel that saves multiplications can beat
  double seconds = 0;
};

/// A plan compiled for one device.
class Program {
 public:
  virtual ~Program() = default;

  virtual void run(const RunArguments& arguments) = 0;

  /// Runs, and times each kernel. Empty for a device that has a profiler of its own.
  virtual std::vector<KernelTime> profile(const RunArguments& /*arguments*/) { return {}; }

  /// Result `index` of the plan. Valid until the next use of this back end or any of its programs.
  virtual std::span<const float> result(std::size_t index) = 0;
};

/// A device. Its programs share one workspace, so they run one at a time, and they must not outlive it.
class Backend {
 public:
  virtual ~Backend() = default;

  /// For people, such as "cpu (AVX2, 2 threads)".
  virtual std::string description() const = 0;

  virtual Precision precision() const { return Precision::fp32; }

  virtual std::unique_ptr<Program> compile(Plan plan) = 0;
};

}  // namespace windlass
