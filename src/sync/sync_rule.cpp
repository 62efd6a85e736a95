#include "sync/sync_rule.hpp"

#include <array>
#include <cmath>

#include "base/fail.hpp"

namespace windlass {
namespace {

constexpr int kDefaultStaleness = 3;

int choose_staleness(std::optional<int> asked, SyncMode mode) {
  if (!asked) return mode == SyncMode::ssp ? kDefaultStaleness : 0;
  if (mode != SyncMode::ssp) {
    refuse("--staleness bounds how far workers drift apart under --sync ssp, and means nothing under --sync {}",
           to_string(mode));
  }
  if (*asked < 0) refuse("--staleness {} is negative: for no bound, choose --sync asp", *asked);
  return *asked;
}

void check_backup_workers(int count, SyncMode mode, int workers) {
  if (count == 0) return;
  if (count < 0) refuse("--backup-workers {} is negative", count);
  if (mode != SyncMode::bsp) {
    refuse("--backup-workers needs --sync bsp and a server, which closes each round early; --sync {} {}",
           to_string(mode), mode == SyncMode::allreduce ? "needs every worker in every step" : "has no rounds");
  }
  if (count >= workers) refuse("--backup-workers {} leaves none of the {} workers to wait for", count, workers);
}

std::optional<OuterStep> choose_outer_step(const SyncOptions& options) {
  if (!options.outer_lr && !options.outer_momentum) return std::nullopt;
  if (!options.average) refuse("--outer-lr and --outer-momentum act on the averaged change: add --average");
  if (!options.push_every_epoch && options.push_every.value_or(1) == 1) {
    refuse("--outer-lr and --outer-momentum act on the change over many local steps: add --push-every, such as 50");
  }
  OuterStep outer;
  outer.rate = options.outer_lr.value_or(outer.rate);
  outer.momentum = options.outer_momentum.value_or(outer.momentum);
  if (!std::isfinite(outer.rate) || outer.rate <= 0) refuse("--outer-lr {} is not a positive number", outer.rate);
  if (std::isnan(outer.momentum) || outer.momentum < 0 || outer.momentum >= 1) {
    refuse("--outer-momentum {} is not at least 0 and below 1", outer.momentum);
  }
  return outer;
}

}  // namespace

std::string to_string(SyncMode mode) {
  return std::array{"allreduce", "bsp", "ssp", "asp"}.at(static_cast<std::size_t>(mode));
}

SyncMode choose_sync_mode(std::optional<SyncMode> asked, int servers) {
  const SyncMode mode = asked.value_or(servers > 0 ? SyncMode::bsp : SyncMode::allreduce);
  if (mode == SyncMode::allreduce && servers > 0) {
    refuse("--sync allreduce uses no servers: drop --servers {}, or choose --sync bsp", servers);
  }
  if (mode != SyncMode::allreduce && servers == 0) {
    refuse("--sync {} needs a server: add --servers 1, or choose --sync allreduce", to_string(mode));
  }
  return mode;
}

SyncRule choose_sync_rule(const SyncOptions& options, int servers, int workers) {
  const SyncMode mode = choose_sync_mode(options.mode, servers);
  check_backup_workers(options.backup_workers, mode, workers);
  if (options.push_every.value_or(1) < 1) refuse("--push-every {} is not a positive count", *options.push_every);
  const SyncRule rule{.mode = mode,
                      .staleness = choose_staleness(options.staleness, mode),
                      .backup_workers = options.backup_workers,
                      .push_every = options.push_every_epoch ? SyncRule::kEpoch : options.push_every.value_or(1),
                      .average = options.average,
                      .outer = choose_outer_step(options)};
  if (rule.average && rule.applies_stale_pushes()) {
    refuse("--average needs the workers' models of one round, and --sync {} has no rounds: choose --sync bsp",
           to_string(mode));
  }
  return rule;
}

std::string to_string(const SyncRule& rule) {
  std::string text = to_string(rule.mode);
  if (rule.mode == SyncMode::ssp) text += fmt::format(", staleness {}", rule.staleness);
  if (const int count = rule.backup_workers; count > 0) {
    text += fmt::format(", {} backup worker{}", count, count == 1 ? "" : "s");
  }
  if (rule.push_every == SyncRule::kEpoch) text += ", a push every epoch";
  if (rule.push_every > 1) text += fmt::format(", a push every {} steps", rule.push_every);
  if (rule.average) text += ", model averaging";
  if (rule.outer) text += fmt::format(", outer rate {:g} and momentum {:g}", rule.outer->rate, rule.outer->momentum);
  return text;
}

}  // namespace windlass
