#include "backend/cpu/cpu_backend.hpp"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <algorithm>
#include <map>
#include <utility>

#include "backend/cpu/chain.hpp"
#include "backend/cpu/kernel_choice.hpp"
#include "base/denormals.hpp"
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
  CpuProgram(Plan plan, cpu::Team team, std::optional<ConvolutionMethod> preferred, SharedMemory& memory)
      : plan_(std::move(plan)),
        team_(team),
        memory_(memory),
        addresses_(plan_.graph.tensors.size()),
        tables_(addresses_.size() * team.size()) {
    team_.enlist();
    std::tie(chains_, plan_.workspace_bytes) =
        cpu::Chain::schedule(plan_.graph, plan_.results, cpu::choose_kernels(plan_.graph, team_, preferred), team_);
    for (const cpu::Chain& chain : chains_) grow(memory_.scratch, chain.scratch_bytes());
    for (const Tensor& tensor : plan_.graph.tensors) {
      if (tensor.storage != Storage::gradients) continue;
      gradient_count_ = std::max(gradient_count_, tensor.offset + tensor.count());
    }
    find_result_makers();
    grow(memory_.workspace, plan_.workspace_bytes);
    grow(memory_.spare_gradients, gradient_count_ * static_cast<std::int64_t>(sizeof(float)));
  }

  void run(const RunArguments& arguments) override { run_chains(arguments, {}); }

  std::vector<KernelTime> profile(const RunArguments& arguments) override {
    std::vector<KernelTime> times;
    const Node* counted = nullptr;
    for (const cpu::Chain& chain : chains_) {
      for (const cpu::Kernel& kernel : chain.kernels()) {
        KernelTime& time = times.emplace_back(kernel.nodes.back().name, "", kernel.name);
        const bool first_of_its_nodes = std::exchange(counted, kernel.nodes.data()) != kernel.nodes.data();
        for (const Node& node : kernel.nodes) {
          time.ops += (time.ops.empty() ? "" : " + ") + std::string(op_name(node.op));
          if (first_of_its_nodes) time.flops += flops(plan_.graph, node);
        }
      }
    }
    std::vector<double> seconds(times.size());
    run_chains(arguments, seconds);
    for (std::size_t i = 0; i < times.size(); ++i) times[i].seconds = seconds[i];
    return times;
  }

  std::span<const float> result(std::size_t index) override {
    const TensorId id = plan_.results.at(index);
    return {static_cast<const float*>(addresses_[id]), static_cast<std::size_t>(plan_.graph[id].count())};
  }

 private:
  /// A result may be a view of another tensor, so its maker is the last node to write where it lies.
  void find_result_makers() {
    const Graph& graph = plan_.graph;
    for (std::size_t result = 0; result < plan_.results.size(); ++result) {
      const Tensor& wanted = graph[plan_.results[result]];
      const auto makes_it = [&](TensorId id) {
        return id != kAbsent && graph[id].storage == wanted.storage && graph[id].offset <= wanted.offset &&
               wanted.offset < graph[id].offset + graph[id].bytes();
      };
      auto nodes = std::ssize(graph.nodes);
      while (nodes > 0 && std::ranges::none_of(graph.nodes[nodes - 1].outputs, makes_it)) --nodes;
      results_after_.emplace(nodes > 0 ? nodes : std::ssize(graph.nodes), result);
    }
  }

  void run_chains(const RunArguments& arguments, std::span<double> seconds) {
    const FlushDenormals flush;
    team_.enlist();
    locate_tensors(arguments);
    std::int64_t finished = gradient_count_;
    auto result = results_after_.begin();
    for (std::size_t i = 0; i < chains_.size(); ++i) {
      chains_[i].run(
          {addresses_, memory_.scratch.as().data(), team_, 0, arguments.sink, nullptr, &arguments.sum_over_workers},
          tables_, seconds);
      if (!seconds.empty()) seconds = seconds.subspan(chains_[i].kernels().size());
      // The next chain may start in the middle of a node.
      const Node* next =
          i + 1 < chains_.size() ? chains_[i + 1].kernels()[0].nodes.data() : std::to_address(plan_.graph.nodes.end());
      const auto nodes_done = next - plan_.graph.nodes.data();
      for (; arguments.on_result && result != results_after_.end() && result->first <= nodes_done; ++result) {
        arguments.on_result(result->second);
      }
      if (plan_.finished_from.empty() || nodes_done == 0 || plan_.finished_from[nodes_done - 1] >= finished) continue;
      hand_over(arguments, {plan_.finished_from[nodes_done - 1], finished});
      finished = plan_.finished_from[nodes_done - 1];
    }
    if (gradient_count_ == 0 && arguments.on_gradients_finished) arguments.on_gradients_finished(0);
  }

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
  std::vector<void*> tables_;
  std::vector<cpu::Chain> chains_;
  std::multimap<std::int64_t, std::size_t> results_after_;  // so many nodes
  std::int64_t gradient_count_ = 0;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, std::optional<ConvolutionMethod> preferred) : team_(threads), preferred_(preferred) {}

  std::string description() const override {
    return fmt::format("cpu ({}, {} thread{})", hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()),
                       team_.size(), team_.size() == 1 ? "" : "s");
  }

  std::unique_ptr<Program> compile(Plan plan) override {
    return std::make_unique<CpuProgram>(std::move(plan), team_, preferred_, memory_);
  }

 private:
  cpu::Team team_;
  std::optional<ConvolutionMethod> preferred_;
  SharedMemory memory_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(int threads, std::optional<ConvolutionMethod> preferred) {
  return std::make_unique<CpuBackend>(threads, preferred);
}

}  // namespace windlass
