#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/pages.hpp"
#include "data/batch.hpp"
#include "sync/exchange.hpp"
#include "train/net_runner.hpp"

namespace windlass {

namespace cuda {
class Gpu;
class ResidentTraining;
}  // namespace cuda

/// Allreduce among workers that each have a GPU. The weights stay there, and `step` queues all of a step at once, its
/// exchange and update included, which leaves nothing to `gradients_finished` and `finish_step`. `weights()` is a copy
/// that `fetch` brings up to date, and there are no gradients on the host.
class ResidentExchange final : public Exchange {
 public:
  /// Compiles the runner's net. A lone worker has no need of NCCL, and uses it only if `insists_on_nccl`.
  ResidentExchange(cuda::Gpu& gpu, const Group& workers, const NetRunner& runner, std::vector<Range> micro_batches,
                   const ExchangeSettings& settings, std::span<float> buffers, bool insists_on_nccl);
  ~ResidentExchange() override;
  ResidentExchange(const ResidentExchange&) = delete;
  ResidentExchange& operator=(const ResidentExchange&) = delete;

  /// Collective. `initialize` runs on the first worker alone, to fill the zeroed weights and the buffers.
  void start(const std::function<void(std::span<float> weights)>& initialize);

  /// Copies `data` to the GPU if it fits, and returns a stand-in to load batches from. That reads only the labels,
  /// which the host checks and counts. Null if it does not fit.
  const Dataset* keep_if_it_fits(const Dataset& data, const std::vector<LabelField>& checked);

  /// For people.
  std::string description() const;

  /// Collective. Queues a step on this worker's batch.
  void step(const Batch& batch, std::span<const void* const> feeds);

  /// The metrics' sums for each step that has ended since the last call; with `all`, it first waits for every step.
  std::vector<std::vector<double>> take_sums(bool all);

  /// Brings the weights and the buffers to the host; and sends changed buffers back.
  void fetch();
  void fetch_buffers();
  void store_buffers();

  /// Waits for every step, and throws NotFinite if one of them has diverged.
  void require_finite();

  std::span<float> weights() override { return weights_.as<float>(); }
  std::span<float> gradients() override { return {}; }
  void gradients_finished(std::int64_t /*from*/) override {}
  void halt() override {}
  void save(StateWriter& state) override;
  void finish() override;

  /// Nothing: the GPU's work is all one phase.
  std::map<std::string, double> seconds() const override {
    return {{"update", 0}, {"push", 0}, {"pull", 0}, {"waiting", 0}};
  }

 private:
  std::int64_t end_step() override { return steps_done() + 1; }
  void read_state(const SavedState& state) override;

  cuda::Gpu& gpu_;
  const Group& workers_;
  bool uses_nccl_;
  Pages weights_;
  std::span<float> buffers_;
  std::unique_ptr<cuda::ResidentTraining> training_;
  std::unique_ptr<Dataset> labels_;
};

}  // namespace windlass
