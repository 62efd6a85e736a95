#pragma once

#include <functional>
#include <string>
#include <vector>

#include "train/program.hpp"

namespace windlass::testing {

using Words = std::vector<std::string>;

/// Submits jobs from the scratch folder, and cancels what is left of the newest at the end.
class Jobs : public Program {
 protected:
  /// A run that does not end by itself, and records its steps often.
  static constexpr auto kTraining = "train --net conv.prototxt --global-batch 12 --threads 1 --val-every 50";
  static constexpr auto kEndless = " --iters 1000000000";

  void TearDown() override;

  /// Runs a command where the jobs are.
  virtual Outcome execute(const Command& command) const { return run(command); }

  /// `arguments` are split at spaces, and `more` are not.
  Outcome attempt(std::string_view arguments, const Words& more = {}) const;
  std::string expect_success(std::string_view arguments, const Words& more = {}) const;

  /// Of the newest job.
  Json status() const { return Json::parse(expect_success("status --json")); }

  /// Each returns the status once it is as wanted, and throws if the job ends first or minutes pass.
  Json await(const std::function<bool(const Json&)>& wanted) const;
  Json await_state(const std::string& state) const;
  Json await_progress(const std::string& key = "step") const;

  /// Submits a run that is endless until it is restarted, and whose length `finish_restarted` then sets. However slow
  /// the machine, an interruption thus comes in its middle. Rank N leaves its process id in pid-N.
  void submit_interruptible(const std::string& options, const std::string& training = "") const;

  /// Lets that run go on past its checkpoint to an end, and returns its steps.
  std::int64_t finish_restarted() const;

  /// Expects the same model, bit for bit, from an undisturbed job.
  void expect_same_undisturbed(const std::string& options, std::int64_t steps) const;

  std::string logs() const;
};

}  // namespace windlass::testing
