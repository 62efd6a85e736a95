#include "train/run_folder.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/fail.hpp"
#include "checkpoint/checkpoint.hpp"
#include "checkpoint/publishing.hpp"
#include "checkpoint/run_state.hpp"
#include "formats/tensorboard.hpp"
#include "storage/storage.hpp"
#include "train/run_records.hpp"

namespace windlass {
namespace {

using storage::IfExists;

constexpr std::string_view kCluster = "cluster.json";
constexpr std::string_view kMetrics = "metrics.jsonl";
constexpr std::string_view kTrace = "trace.json";
constexpr std::string_view kBest = "best";
constexpr std::string_view kBestRecord = "best/best.json";
constexpr std::string_view kNextBest = "best/next";
constexpr std::string_view kNextBestRecord = "best/next/best.json";
constexpr std::size_t kMaxMetricsBytes = std::size_t{1} << 32U;

bool is_model(std::string_view name) {
  return name == "model" || name == "model.caffemodel" || name == "model.onnx" || name == "model.bin";
}

bool is_result(std::string_view name) {
  return is_model(name) || name == kMetrics || name == kTrace || name == kBest || name == kSummaryName;
}

void remove_drafts(const std::string& folder, bool all) {
  if (!storage::is_folder(folder)) return;
  for (const std::string& name : storage::list(folder)) {
    const auto end = name.rfind(".partial-");
    if (!name.starts_with('.') || end == std::string::npos || end == 0) continue;
    const std::string meant = name.substr(1, end - 1);
    if (all || is_result(meant) || meant == kCluster || meant == kInputsName || meant == kFailureName) {
      storage::remove(storage::join(folder, name));
    }
  }
}

tensorboard::Scalars scalars_of(const Status& status) {
  return {{"train/loss", status.loss},
          {"train/learning_rate", status.learning_rate},
          {"train/samples_per_second", status.samples_per_second}};
}

tensorboard::Scalars scalars_of(const Scores& validation) {
  tensorboard::Scalars scalars;
  for (const Score& score : validation.outputs) scalars.emplace_back("validation/" + score.name, score.value());
  return scalars;
}

}  // namespace

FolderContents RunFolder::look_into(const std::string& location) {
  const std::string shown = storage::public_name(location);
  if (!storage::exists(location)) return {};
  if (!storage::is_folder(location)) refuse("{} is not a folder: choose another --out", shown);
  const auto names = storage::list(location);
  const auto holds = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  FolderContents contents{.has_model = holds(kSummaryName) || std::ranges::any_of(names, is_model),
                          .checkpoints = published_steps(location)};
  contents.has_run = holds(kCluster) || !contents.checkpoints.empty();
  if (const auto found = std::ranges::find_if(names, is_result); found != names.end() && !contents.has_run) {
    refuse("{} holds {} from another run: choose another --out, or remove that run's files", shown, *found);
  }
  if (holds(kSummaryName)) contents.finished = read_finish(storage::join(location, kSummaryName));
  return contents;
}

RunFolder::RunFolder(std::string location) : location_(std::move(location)), lease_(location_) {}

std::unique_ptr<RunFolder> RunFolder::create_numbered(std::string_view name) {
  for (int number = 1;; ++number) {
    const std::string location = fmt::format("runs/{}-{}", name, number);
    if (storage::exists(location)) continue;
    // A job that started at the same moment may have taken this number.
    try {
      auto folder = std::make_unique<RunFolder>(location);
      if (!storage::exists(folder->file(kCluster))) return folder;
    } catch (const InputError&) {
      if (!storage::is_folder(location)) throw;
    }
  }
}

void RunFolder::begin(const JobLayout& layout, const Start& start) {
  storage::write_file(file(kCluster), cluster_text(layout), IfExists::replace);
  storage::make_folder(checkpoints_folder(location_));
  storage::remove(file(kFailureName));
  remove_drafts(location_, false);
  remove_drafts(file(kBest), true);
  earlier_checkpoints_ = published_steps(location_);
  for (const std::int64_t step : begun_steps(location_)) {
    if (!had_checkpoint(step)) remove_checkpoint(checkpoint_folder(location_, step));
  }
  settle_best();
  if (!start.checkpoint) {
    set_best_aside();
  } else if (start.trains) {
    put_results_away(*start.checkpoint);
  }
  cut_metrics(start);
  metrics_ = storage::open_log(file(kMetrics));
  events_ = storage::open_log(file(tensorboard::file_name()));
  events_->append(tensorboard::opening(start.checkpoint ? *start.checkpoint + 1 : 0));
}

// A store cannot rename, so all is copied before anything is removed.
void RunFolder::put_results_away(std::int64_t step) const {
  auto names = storage::list(location_);
  const bool finished = std::ranges::count(names, kSummaryName) > 0;
  if (!finished && std::ranges::none_of(names, is_model)) return;
  std::erase_if(names,
                [](const std::string& name) { return !is_model(name) && name != kTrace && name != kSummaryName; });
  if (finished) step = read_finish(file(kSummaryName)).steps;
  std::string folder = file(fmt::format("finished/step-{:08}", step));
  // These are then the remains of a move, or the work of a later job that kept no checkpoints.
  if (!finished && storage::exists(storage::join(folder, kSummaryName))) folder = free_place_for("model");
  for (const std::string& name : names) storage::copy(file(name), storage::join(folder, name), kManifestName);
  storage::remove(file(kSummaryName));
  for (const std::string& name : names) storage::remove(file(name));
}

std::string RunFolder::free_place_for(std::string_view name) const {
  for (int number = 1;; ++number) {
    if (auto place = file(fmt::format("replaced/{}-{}", name, number)); !storage::exists(place)) return place;
  }
}

void RunFolder::set_best_aside() {
  if (std::exchange(best_, std::nullopt)) storage::replace(file(kBest), free_place_for(kBest), kManifestName);
  storage::remove(file(kBestRecord));
  storage::remove(file(kBest));
}

void RunFolder::cut_metrics(const Start& start) const {
  if (!storage::exists(file(kMetrics))) return;
  const std::string text = storage::read_file(file(kMetrics), kMaxMetricsBytes);
  const std::string kept = metrics_up_to(text, start.checkpoint.value_or(-1), !start.validates_again);
  if (kept != text) storage::write_file(file(kMetrics), kept, IfExists::replace);
}

void RunFolder::require_visible(const std::string& location, const RankInfo& self) {
  if (storage::is_remote(location)) return;
  // Listing the parent first makes an NFS client forget that the folder was missing.
  std::error_code ignored;
  const std::filesystem::directory_iterator refresh(
      std::filesystem::absolute(storage::local_path(location)).parent_path(), ignored);
  if (storage::is_folder(location) && std::ranges::count(storage::list(location), kCluster) > 0) return;
  refuse(
      "{} cannot see the folder {}, where it must write its part of each checkpoint: choose an --out that all hosts "
      "share, or give --keep 0",
      to_string(self), location);
}

bool RunFolder::had_checkpoint(std::int64_t step) const { return std::ranges::count(earlier_checkpoints_, step) > 0; }

void RunFolder::record(const Status& status, double seconds) const {
  append(metrics_line(status, seconds), tensorboard::record(status.step, scalars_of(status)));
}

void RunFolder::record(std::int64_t step, const Scores& validation, double seconds) const {
  append(metrics_line(step, validation, seconds), tensorboard::record(step, scalars_of(validation)));
}

void RunFolder::append(const std::string& line, const std::string& event) const {
  lease_.require_held();
  metrics_->append(line);
  events_->append(event);
}

void RunFolder::flush() const {
  metrics_->flush();
  events_->flush();
}

void RunFolder::record_best(const BestScore& best) {
  storage::write_file(file(kNextBestRecord), best_text(best), IfExists::replace);
  settle_best();
}

// Once the next record is there, its model is whole, and a later job finishes what a kill has cut short.
void RunFolder::settle_best() {
  if (storage::exists(file(kNextBestRecord))) {
    const BestScore next = read_best(file(kNextBestRecord));
    const std::string folder = next_best_folder(next.step);
    for (const std::string& name : storage::is_folder(folder) ? storage::list(folder) : std::vector<std::string>()) {
      if (is_model(name))
        storage::replace(storage::join(folder, name), storage::join(file(kBest), name), kManifestName);
    }
    storage::write_file(file(kBestRecord), best_text(next), IfExists::replace);
    storage::remove(file(kNextBestRecord));
  }
  storage::remove(file(kNextBest));
  if (storage::exists(file(kBestRecord))) best_ = read_best(file(kBestRecord));
}

// No name comes twice, since other hosts of NFS would follow it to where its folder has moved.
std::string RunFolder::next_best_folder(std::int64_t step) const {
  return file(fmt::format("{}/step-{}", kNextBest, step));
}

std::string RunFolder::trace_location() const { return file(kTrace); }

void RunFolder::finish(const Summary& summary) const {
  lease_.confirm();
  flush();
  storage::write_file(file(kSummaryName), summary_text(summary, best_));
}

std::string RunFolder::file(std::string_view name) const { return storage::join(location_, name); }

}  // namespace windlass
