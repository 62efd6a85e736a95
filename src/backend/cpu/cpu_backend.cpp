#include "backend/cpu/cpu_backend.hpp"

#include <fmt/format.h>
#include <hwy/per_target.h>
#include <hwy/targets.h>

#include <algorithm>
#include <utility>

#include "backend/cpu/kernel.hpp"
#include "base/fail.hpp"
#include "base/pages.hpp"

namespace windlass {
namespace {

/// Memory that a back end's programs share. It grows only while one is compiled.
struct SharedMemory {
  Pages workspace;
  Pages scratch;
  Pages spare_gradients;  // where backward writes when it must not overwrite the arena
};

void grow(Pages& pages, std::int64_t bytes) {
  if (std::cmp_less(pages.size(), bytes)) pages = Pages(bytes);
}

class CpuProgram final : public Program {
 public:
  CpuProgram(Plan plan, cpu::Team team, SharedMemory& memory)
      : plan_(std::move(plan)), team_(team), memory_(memory), addresses_(plan_.graph.tensors.size()) {
    team_.enlist();
    for (const Node& node : plan_.graph.nodes) {
      grow(memory_.scratch, kernels_.emplace_back(cpu::choose_kernel({plan_.graph, node, team_})).scratch_bytes);
    }
    for (const Tensor& tensor : plan_.graph.tensors) {
      if (tensor.storage == Storage::gradients)
        gradient_count_ = std::max(gradient_count_, tensor.offset + tensor.count());
    }
    grow(memory_.workspace, plan_.workspace_bytes);
    grow(memory_.spare_gradients, gradient_count_ * static_cast<std::int64_t>(sizeof(float)));
  }

  void run(const RunArguments& arguments) override {
    const cpu::FlushDenormals flush;
    team_.enlist();
    locate_tensors(arguments);
    const cpu::Frame frame{addresses_, memory_.scratch.as().data()};
    std::int64_t finished = gradient_count_;
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      kernels_[i].run(frame);
      if (!plan_.finished_from.empty() && plan_.finished_from[i] < finished) {
        hand_over(arguments, {plan_.finished_from[i], finished});
        finished = plan_.finished_from[i];
      }
    }
    if (gradient_count_ == 0 && arguments.on_gradients_finished) arguments.on_gradients_finished(0);
  }

  std::span<const float> result(std::size_t index) override {
    const TensorId id = plan_.results.at(index);
    return {static_cast<const float*>(addresses_[id]), static_cast<std::size_t>(plan_.graph[id].count())};
  }

 private:
  const void* address_of(const Tensor& tensor, const RunArguments& arguments) const {
    const Arenas& arenas = arguments.arenas;
    switch (tensor.storage) {
      case Storage::workspace:
        return memory_.workspace.as().data() + tensor.offset;
      case Storage::feed:
        return arguments.feeds[tensor.offset];
      case Storage::constant:
        return tensor.values->data();
      case Storage::weights:
        return arenas.weights.data() + tensor.offset;
      case Storage::gradients:
        return (arguments.accumulate ? memory_.spare_gradients.as<float>() : arenas.gradients).data() + tensor.offset;
      case Storage::buffers:
        return arenas.buffers.data() + tensor.offset;
    }
    return nullptr;
  }

  void locate_tensors(const RunArguments& arguments) {
    expect(arguments.feeds.size() == plan_.graph.feeds.size(), "a run has one array per feed");
    std::ranges::transform(plan_.graph.tensors, addresses_.begin(), [&](const Tensor& tensor) {
      return const_cast<void*>(address_of(tensor, arguments));  // no node has a feed or a constant as its output
    });
  }

  void hand_over(const RunArguments& arguments, Range finished) const {
    if (arguments.accumulate) {
      float* total = arguments.arenas.gradients.data() + finished.begin;
      cpu::add_arrays(team_, total, memory_.spare_gradients.as<float>().data() + finished.begin, total,
                      finished.size());
    }
    if (arguments.on_gradients_finished) arguments.on_gradients_finished(finished.begin);
  }

  Plan plan_;
  cpu::Team team_;
  SharedMemory& memory_;
  std::vector<void*> addresses_;
  std::vector<cpu::Kernel> kernels_;
  std::int64_t gradient_count_ = 0;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : team_(threads) {}

  std::string description() const override {
    return fmt::format("cpu ({}, {} thread{})", hwy::TargetName(hwy::DispatchedTarget()), team_.size(),
                       team_.size() == 1 ? "" : "s");
  }

  std::unique_ptr<Program> compile(Plan plan) override {
    return std::make_unique<CpuProgram>(std::move(plan), team_, memory_);
  }

 private:
  cpu::Team team_;
  SharedMemory memory_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(int threads) { return std::make_unique<CpuBackend>(threads); }

}  // namespace windlass
