#include "train/resumption.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.hpp"
#include "cluster/shared_failure.hpp"
#include "storage/storage.hpp"
#include "train/machine.hpp"
#include "train/run_definition.hpp"

namespace windlass {
namespace {

constexpr std::string_view kWhat = "the state that the run continues from";

int first_worker_of(const Cluster& cluster) { return cluster.layout().count(Role::server); }

template <typename T>
void tell_all(const Cluster& cluster, T& value) {
  cluster.everyone().broadcast(std::as_writable_bytes(std::span(&value, 1)), first_worker_of(cluster), kWhat);
}

/// Another program's state, which every rank holds whole.
class StateInMemory final : public SavedState {
 public:
  explicit StateInMemory(ForeignState state) : state_(std::move(state)) {}

  std::int64_t step() const override { return state_.step; }
  bool has(const std::string& name) const override { return state_.arrays.contains(name); }
  std::int64_t size(const std::string& name) const override { return std::ssize(state_.arrays.at(name)); }
  void read_own(const std::string& name, std::span<float> into) const override { read(name, 0, into); }

  void read(const std::string& name, std::int64_t first, std::span<float> into) const override {
    if (!into.empty()) StateWriter::fetch_from(state_.arrays.at(name), 0)(first, into);
  }

  void read_rows(const std::string& name, RowType /*type*/, const RowVisitor& /*visit*/) const override {
    refuse("--snapshot: the file has no table '{}'", name);
  }

 private:
  ForeignState state_;
};

}  // namespace

Resumption::Resumption(Cluster& cluster, const TrainOptions& options) : cluster_(cluster), options_(options) {
  const std::string& snapshot = options.checkpoints.snapshot;
  std::string location;
  fail_together(cluster.everyone(), [&] {
    if (!leads()) return;
    if (!options.out.empty()) {
      found_ = RunFolder::look_into(options.out);
      if (found_.has_run && !found_.finished) {
        folder_ = std::make_unique<RunFolder>(options.out);
        found_ = RunFolder::look_into(options.out);
      }
    }
    is_own_ = !found_.checkpoints.empty();
    if (is_own_) {
      location = options.out;
    } else if (!snapshot.empty() && storage::is_folder(snapshot)) {
      location = snapshot;
    }
  });
  tell_all(cluster, is_own_);
  cluster.everyone().broadcast_resizing(location, first_worker_of(cluster), kWhat);
  if (!location.empty()) open_checkpoint(location);
}

bool Resumption::leads() const { return is_first_worker(cluster_); }

// The first worker names one checkpoint after another, and each rank verifies some of its files.
void Resumption::open_checkpoint(const std::string& location) {
  const Group& everyone = cluster_.everyone();
  std::optional<Failure> damage;
  const auto examine = [&](std::string folder) {
    everyone.broadcast_resizing(folder, first_worker_of(cluster_), kWhat);
    if (folder.empty()) return false;
    damage = shared_failure_of(everyone, [&] {
      const auto& files = checkpoint_.emplace(folder).manifest().files;
      for (std::size_t i = everyone.index(); i < files.size(); i += everyone.size()) checkpoint_->verify(files[i]);
    });
    return true;
  };
  std::optional<Failure> failure;
  if (leads()) {
    failure = failure_of([&] {
      Checkpoint::open(location, [&](const Checkpoint& candidate) {
        examine(candidate.folder());
        if (damage) damage->raise();
      });
    });
  }
  while (examine({})) {
  }
  fail_together(everyone, [&] {
    if (failure) failure->raise();
  });
  if (cluster_.self().role == Role::worker) checkpoint_->read_as_worker(cluster_.self().index, cluster_.peers().size());
}

std::optional<RunPosition> Resumption::position() const {
  return checkpoint_ ? std::optional(checkpoint_->manifest().position) : std::nullopt;
}

const SavedState* Resumption::state() const { return checkpoint_ ? &*checkpoint_ : foreign_.get(); }

std::optional<std::int64_t> Resumption::own_step() const {
  return is_own_ ? std::optional(checkpoint_->step()) : std::nullopt;
}

void Resumption::check(const Learner* learner, const RunSettings* run, const std::vector<Setting>& definition) {
  if (!checkpoint_ && !options_.checkpoints.snapshot.empty()) read_foreign_state(learner);
  fail_together(cluster_.everyone(), [&] {
    if (!leads()) return;
    if (checkpoint_) compare(definition);
    decide_on_length(*run);
  });
  tell_all(cluster_, complete_);
}

void Resumption::compare(const std::vector<Setting>& definition) const {
  constexpr std::size_t kMostShown = 12;
  const auto relevant = [&](std::vector<Setting> settings) {
    if (!is_own_) std::erase_if(settings, [](const Setting& setting) { return !shapes_the_state(setting); });
    return settings;
  };
  auto lines = differences(relevant(definition), relevant(checkpoint_->manifest().definition));
  if (lines.empty()) return;
  if (const auto count = lines.size(); count > kMostShown) {
    lines.resize(kMostShown);
    lines.push_back(fmt::format("and {} more", count - kMostShown));
  }
  const std::string run = storage::public_name(is_own_ ? options_.out : options_.checkpoints.snapshot);
  refuse("{} holds a different run:\n  {}{}", run, fmt::join(lines, "\n  "),
         is_own_ ? fmt::format("\nChoose another --out. With --snapshot {0} or --weights {0}, it starts from this one.",
                               run)
                 : "");
}

void Resumption::decide_on_length(const RunSettings& run) {
  const std::string out = storage::public_name(options_.out);
  if (state() != nullptr && state()->step() > run.steps) {
    refuse("{} is already at step {}, beyond the {} that are asked for",
           is_own_ ? out : storage::public_name(options_.checkpoints.snapshot), state()->step(), run.steps);
  }
  if (found_.has_model && !is_own_) {
    refuse("{} holds a finished run, and no checkpoint to continue it from: choose another --out", out);
  }
  if (!found_.finished) return;
  const auto [steps, planned_steps, patience] = *found_.finished;
  const bool more_patient = options_.checkpoints.patience.value_or(patience + 1) > patience;
  if (steps < planned_steps ? more_patient && run.steps > steps : run.steps > planned_steps) return;
  if (own_step() != steps) refuse("{} holds a finished run: choose another --out", out);
  complete_ = true;
}

void Resumption::read_foreign_state(const Learner* learner) {
  const Group& everyone = cluster_.everyone();
  ForeignState state;
  fail_together(everyone, [&] {
    if (leads()) state = learner->read_foreign_state(options_.checkpoints.snapshot);
  });
  tell_all(cluster_, state.step);
  auto count = state.arrays.size();
  tell_all(cluster_, count);
  for (auto array = state.arrays.begin(); count > 0; --count) {
    std::string name = leads() ? (array++)->first : "";
    everyone.broadcast_resizing(name, first_worker_of(cluster_), kWhat);
    everyone.broadcast_resizing(state.arrays[name], first_worker_of(cluster_), kWhat);
  }
  foreign_ = std::make_unique<StateInMemory>(std::move(state));
}

std::int64_t Resumption::next_batch(const RunSettings& run) const {
  if (state() == nullptr) return 0;
  if (const auto saved = position(); saved && !run.sync.lockstep() && saved->global_batch == run.global_batch &&
                                     std::ssize(saved->next_batches) == cluster_.peers().size()) {
    return saved->next_batches[cluster_.self().index];
  }
  return state()->step() + run.stream_shift;
}

std::string Resumption::description(const RunSettings& run) const {
  if (state() == nullptr) return {};
  const std::string source = checkpoint_ ? checkpoint_->folder() : options_.checkpoints.snapshot;
  std::string text = fmt::format("resuming at step {}, from {}", state()->step(), storage::public_name(source));
  if (const auto saved = position(); saved && saved->global_batch != run.global_batch) {
    text += fmt::format(", where the global batch was {}", saved->global_batch);
  }
  return text;
}

std::unique_ptr<RunFolder> Resumption::take_folder(const std::string& name) {
  if (options_.out.empty()) return RunFolder::create_numbered(name);
  if (folder_) return std::move(folder_);
  auto folder = std::make_unique<RunFolder>(options_.out);
  if (RunFolder::look_into(options_.out) != found_) {
    refuse("{}: another job has written to it since this one started", storage::public_name(options_.out));
  }
  return folder;
}

}  // namespace windlass
