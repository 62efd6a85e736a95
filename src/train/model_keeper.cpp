#include "train/model_keeper.hpp"

#include <algorithm>
#include <cmath>

#include "base/not_finite.hpp"
#include "checkpoint/publishing.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

constexpr std::string_view kLoss = "loss";

std::optional<BestScore> score_of(std::int64_t step, const Scores& scores) {
  const auto first = [&](Metric::Kind kind) { return std::ranges::find(scores.outputs, kind, &Score::kind); };
  if (first(Metric::Kind::loss) != scores.outputs.end()) {
    return BestScore{step, std::string(kLoss), scores.loss, scores.samples};
  }
  const auto accuracy = first(Metric::Kind::accuracy);
  if (accuracy == scores.outputs.end()) return std::nullopt;
  return BestScore{step, "accuracy", accuracy->value(), scores.samples};
}

bool comparable(const BestScore& a, const BestScore& b) {
  return a.name == b.name && a.samples == b.samples && a.data == b.data;
}

bool improves(const BestScore& score, const std::optional<BestScore>& best) {
  if (!std::isfinite(score.value)) return false;
  if (!best) return true;
  if (!comparable(score, *best)) return false;
  return score.name == kLoss ? score.value < best->value : score.value > best->value;
}

}  // namespace

ModelKeeper::ModelKeeper(const RunSettings& settings, const LoopParts& parts)
    : settings_(settings),
      parts_(parts),
      validation_data_(parts.folder ? fmt::format("{:016x}", parts.learner.validation_checksum()) : "") {}

void ModelKeeper::write(std::int64_t step, const std::string& location) const {
  parts_.folder->lease().confirm();
  if (parts_.learner.writes_own_model()) {
    remove_checkpoint(location);
    parts_.learner.write_model(location);
    return;
  }
  const auto bytes = parts_.learner.serialize();
  if (!bytes) throw NotFinite(fmt::format("the weights are not finite after step {}, and were not saved", step));
  storage::write_file(location, *bytes, storage::IfExists::replace);
}

void ModelKeeper::save_final(std::int64_t step) const {
  if (!parts_.folder) return;
  const std::string location = storage::join(parts_.folder->location(), parts_.learner.file_name());
  write(step, location);
  parts_.progress.say(fmt::format("step {}: saved {}", step, storage::public_name(location)));
}

bool ModelKeeper::consider(std::int64_t step, const Scores& scores, Validation validation) const {
  if (parts_.options.keep == 0 && !parts_.options.patience) return false;
  auto score = score_of(step, scores);
  bool out_of_patience = false;
  if (parts_.folder && score) {
    RunFolder& folder = *parts_.folder;
    score->data = validation_data_;
    // A complete validation may cover more than the periodic ones. Those differ only if the user has changed them.
    if (const auto& best = folder.best();
        best && (validation == Validation::periodic ? !comparable(*score, *best) : score->data != best->data)) {
      folder.set_best_aside();
      parts_.progress.say("the validation has changed, so the best model so far moves to replaced/");
    }
    if (improves(*score, folder.best())) {
      write(step, storage::join(folder.next_best_folder(step), parts_.learner.file_name()));
      folder.record_best(*score);
    }
    out_of_patience = is_out_of_patience(folder.best() ? folder.best()->step : 0, step);
  }
  if (parts_.options.patience) {
    parts_.cluster.peers().broadcast(std::as_writable_bytes(std::span(&out_of_patience, 1)), 0,
                                     "the verdict of --patience");
  }
  return out_of_patience;
}

// Counted from the steps, so that a resumed run needs no tally.
bool ModelKeeper::is_out_of_patience(std::int64_t best_step, std::int64_t step) const {
  if (!parts_.options.patience) return false;
  for (int left = *parts_.options.patience; left > 0; --left) {
    if (best_step >= step) return false;
    best_step = settings_.next(settings_.validate_every, best_step);
  }
  return best_step <= step;
}

}  // namespace windlass
