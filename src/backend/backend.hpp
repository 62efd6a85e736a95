#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "graph/plan.hpp"

namespace windlass {

/// What one run of a program works on. All of it is host memory.
struct RunArguments {
  std::span<const void* const> feeds;  // one for each of the graph's feeds, row-major
  Arenas arenas;
  bool accumulate = false;  // add to the gradient arena instead of overwriting it

  /// If set, called on the calling thread as backward proceeds, with falling offsets that end at 0: the gradients from
  /// there on are final, and the weights there may now change.
  std::function<void(std::int64_t from)> on_gradients_finished;
};

/// A plan compiled for one device.
class Program {
 public:
  virtual ~Program() = default;

  virtual void run(const RunArguments& arguments) = 0;

  /// Result `index` of the plan. Valid until the next use of this back end or any of its programs.
  virtual std::span<const float> result(std::size_t index) = 0;
};

/// A device. Its programs share one workspace, so they run one at a time, and they must not outlive it.
class Backend {
 public:
  virtual ~Backend() = default;

  /// For people, such as "cpu (AVX2, 2 threads)".
  virtual std::string description() const = 0;

  virtual std::unique_ptr<Program> compile(Plan plan) = 0;
};

}  // namespace windlass
