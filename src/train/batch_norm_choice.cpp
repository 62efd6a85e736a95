#include "train/batch_norm_choice.hpp"

#include "base/fail.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kFewestForOwnStatistics = 16;

/// Empty if nothing keeps the workers from holding the whole global batch at once, in one net.
std::string obstacle(const TrainOptions& options, const Solver& solver, const RunSettings& run, int workers) {
  if (!run.sync.lockstep()) return fmt::format("workers do not take their steps together ({})", to_string(run.sync));
  if (run.sync.push_every != 1) return "with --push-every, workers have different weights between pushes";
  const std::int64_t largest_share = even_part(run.global_batch, workers, 0).size();
  if (cut_into_micro_batches(largest_share, solver.iter_size, run.micro_batch).size() == 1) return {};
  return fmt::format("with {}, the global batch is not computed all at once",
                     solver.iter_size > 1  ? "the solver's iter_size"
                     : options.micro_batch ? "--micro-batch"
                                           : "fewer workers than the run began with");
}

}  // namespace

BatchNormChoice choose_batch_norm(const TrainOptions& options, const Solver& solver, const RunSettings& run,
                                  int workers, bool net_has_batch_norm) {
  if (!net_has_batch_norm || options.sync_batchnorm == Switch::off) return {};
  const bool asked = options.sync_batchnorm == Switch::on;
  const std::string why_not = obstacle(options, solver, run, workers);
  if (asked && !why_not.empty()) refuse("--sync-batchnorm on: {}", why_not);
  const bool as_before = options.resumed && options.resumed->sync_batchnorm && why_not.empty();
  if (workers == 1 || (!asked && !as_before && run.global_batch / workers >= kFewestForOwnStatistics)) return {};
  if (!why_not.empty()) {
    return {.note = fmt::format("warning: BatchNorm has under {} samples on a worker and cannot use the others': {}",
                                kFewestForOwnStatistics, why_not)};
  }
  return {.across_workers = true,
          .note = "sync-batchnorm: on, so BatchNorm's statistics cover the global batch" +
                  (asked || as_before ? "" : fmt::format(" (a worker has under {} samples)", kFewestForOwnStatistics))};
}

}  // namespace windlass
