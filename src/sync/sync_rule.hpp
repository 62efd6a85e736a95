#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "windlass/choices.hpp"

namespace windlass {

std::string to_string(SyncMode mode);

/// The mode asked for, or the default for this many servers. Only `allreduce` runs without servers, and never with any.
SyncMode choose_sync_mode(std::optional<SyncMode> asked, int servers);

/// What the command line asked for, each field named after its option.
struct SyncOptions {
  std::optional<SyncMode> mode;  // --sync
  std::optional<int> staleness;
  int backup_workers = 0;
  std::optional<std::int64_t> push_every;
  bool push_every_epoch = false;
  bool average = false;
  std::optional<float> outer_lr;  // either of these two turns the outer step on
  std::optional<float> outer_momentum;
};

/// A Nesterov step on the averaged change. The defaults are DiLoCo's.
struct OuterStep {
  float rate = 0.7F;
  float momentum = 0.9F;
};

/// How the workers' results are combined; docs/sync.md has the rules. The default is one summed update per step.
struct SyncRule {
  static constexpr std::int64_t kEpoch = 0;

  SyncMode mode = SyncMode::allreduce;
  int staleness = 0;  // under ssp: how many pushes a worker may be ahead of the slowest
  int backup_workers = 0;
  std::int64_t push_every = 1;  // or kEpoch
  bool average = false;
  std::optional<OuterStep> outer;

  // Facts of the run, which the caller fills in once it knows them.
  std::int64_t global_batch = 0;  // cut among the workers by `even_part`; 0 stands for equal shares
  std::int64_t epoch_steps = 1;

  std::int64_t steps_per_push() const { return push_every == kEpoch ? epoch_steps : push_every; }
  bool applies_stale_pushes() const { return mode == SyncMode::ssp || mode == SyncMode::asp; }

  /// Every worker takes every step, so a step may use the workers' collectives.
  bool lockstep() const { return !applies_stale_pushes() && backup_workers == 0; }

  /// Every step is one update from the global batch, as on one rank. All other rules need weights on the host.
  bool exact() const { return lockstep() && push_every == 1 && !average; }
};

/// Refuses a combination that makes no sense, with the reason.
SyncRule choose_sync_rule(const SyncOptions& options, int servers, int workers);

/// "ssp, staleness 3, a push every 8 steps".
std::string to_string(const SyncRule& rule);

}  // namespace windlass
