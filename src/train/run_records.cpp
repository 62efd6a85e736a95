#include "train/run_records.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "checkpoint/records.hpp"

namespace windlass {
namespace {

Json json_of(const RankInfo& rank) {
  return {{"rank", rank.rank}, {"role", to_string(rank.role)}, {"index", rank.index}, {"host", rank.host}};
}

Json json_of(const JobLayout& layout) {
  Json ranks = Json::array();
  for (const RankInfo& rank : layout.ranks) {
    ranks.emplace_back(json_of(rank))["cores"] = rank.cores;
  }
  return {{"hosts", layout.host_count()},
          {"servers", layout.count(Role::server)},
          {"workers", layout.count(Role::worker)},
          {"ranks", ranks}};
}

/// Every output by its name. Scripts find `loss` and `accuracy` whatever the net calls them.
Json json_of(const Scores& scores) {
  Json values = Json::object();
  for (const Score& score : scores.outputs) values[score.name] = score.value();
  for (const Score& score : scores.outputs) {
    if (score.kind == Metric::Kind::loss) values.emplace("loss", scores.loss);
    if (score.kind == Metric::Kind::accuracy) values.emplace("accuracy", score.value());
  }
  return values;
}

constexpr auto kCounts = std::to_array<std::pair<const char*, double RankStatistics::*>>({
    {"samples", &RankStatistics::samples_applied},
    {"samples_discarded", &RankStatistics::samples_discarded},
    {"batches", &RankStatistics::batches},
    {"pushes_applied", &RankStatistics::pushes_applied},
    {"pushes_discarded", &RankStatistics::pushes_discarded},
    {"bytes_sent", &RankStatistics::bytes_sent},
    {"messages_sent", &RankStatistics::messages_sent},
    {"bytes_shared", &RankStatistics::bytes_shared},
    {"chunks_read", &RankStatistics::chunks_read},
});

Json seconds_of(const RankStatistics& rank) {
  Json seconds;
  for (const std::string_view phase : kPhases) seconds[phase] = rank.seconds_in(phase);
  return seconds;
}

Json seconds_of(const Summary& summary) {
  const auto updates = summary.job.seconds_in("update", Role::server);
  Json seconds = seconds_of(summary.job.ranks[updates.size()]);  // the first worker follows the servers
  seconds["server_update"] = std::reduce(updates.begin(), updates.end());
  seconds["training"] = summary.loop.seconds;
  seconds["total"] = summary.total_seconds;
  return seconds;
}

Json json_of(const JobStatistics& job) {
  Json json;
  for (const auto& [name, count] : kCounts) json[name] = job.total(count);
  json["staleness"] = job.staleness;
  json["slowest_rank"] = job.slowest_rank();
  for (const RankInfo& rank : job.layout.ranks) {
    const RankStatistics& own = job.ranks[rank.rank];
    Json& entry = json["ranks"].emplace_back(json_of(rank));
    for (const auto& [name, count] : kCounts) entry[name] = std::llround(own.*count);
    entry["epochs"] = own.epochs;
    entry["peak_bytes"] = std::llround(own.peak_bytes);
    entry["seconds"] = seconds_of(own);
  }
  return json;
}

Json json_of(const StepProfile& step, const LoopResult& loop) {
  Json layers = Json::array();
  for (const auto& [offset, height, width, largest_batch, share_of_work] : step.dense_layers) {
    layers.push_back({{"offset", offset},
                      {"height", height},
                      {"width", width},
                      {"largest_batch", largest_batch},
                      {"share_of_work", share_of_work}});
  }
  return {{"weights", step.weights},
          {"gradient_seconds", loop.gradient_seconds},
          {"gradient_deviation", loop.gradient_deviation},
          {"finished_from", step.finished_from},
          {"dense_layers", layers}};
}

Json json_of(const BestScore& best) {
  return {{"step", best.step},
          {"name", best.name},
          {"value", best.value},
          {"validation_samples", best.samples},
          {"validation_checksum", best.data}};
}

}  // namespace

double Summary::samples_per_second() const {
  return per_count(static_cast<double>(job.total(&RankStatistics::samples_applied)), loop.seconds);
}

double Summary::steady_samples_per_second() const {
  const auto samples = static_cast<double>(job.total(&RankStatistics::samples_applied));
  return loop.steady_steps_per_second * per_count(samples, static_cast<double>(loop.last_step - loop.first_step));
}

std::string cluster_text(const JobLayout& layout) { return text_of(json_of(layout), kIndented); }

std::string metrics_line(const Status& status, double seconds) {
  const Json line = {{"step", status.step},
                     {"seconds", seconds},
                     {"epoch", status.epoch},
                     {"loss", status.loss},
                     {"learning_rate", status.learning_rate},
                     {"samples_per_second", status.samples_per_second}};
  return text_of(line, kOneLine);
}

std::string metrics_line(std::int64_t step, const Scores& validation, double seconds) {
  const Json line = {{"step", step},
                     {"seconds", seconds},
                     {"validation", json_of(validation)},
                     {"validation_samples", validation.samples}};
  return text_of(line, kOneLine);
}

std::string best_text(const BestScore& best) { return text_of(json_of(best), kIndented); }

std::string summary_text(const Summary& summary, const std::optional<BestScore>& best) {
  const RunSettings& run = summary.run;
  const LoopResult& loop = summary.loop;
  Json json = {{"iterations", loop.last_step},
               {"planned_iterations", run.steps},
               {"patience", summary.patience},
               {"resumed_at", loop.first_step},
               {"epochs", run.epochs_after(loop.last_step)},
               {"global_batch", run.global_batch},
               {"seed", run.seed},
               {"workers", summary.job.layout.count(Role::worker)},
               {"servers", summary.job.layout.count(Role::server)},
               {"sync", to_string(run.sync.mode)},
               {"sync_rule", to_string(run.sync)},
               {"sync_batchnorm", summary.sync_batchnorm},
               {"device", summary.device},
               {"threads", summary.threads},
               {"samples_per_second", summary.samples_per_second()},
               {"steady_samples_per_second", summary.steady_samples_per_second()},
               {"training_loss", loop.training_loss ? Json(*loop.training_loss) : Json()},
               {"validation", json_of(loop.validation.value_or(Scores{}))},
               {"validation_samples", loop.validation ? loop.validation->samples : 0},
               {"seconds", seconds_of(summary)}};
  json.update(json_of(summary.job));
  if (summary.step) json["step"] = json_of(*summary.step, loop);
  if (best) json["best"] = json_of(*best);
  return text_of(json, kIndented);
}

BestScore read_best(const std::string& location) {
  return read_record(location, [](const Json& json) {
    return BestScore{json.at("step"), json.at("name"), json.at("value"), json.at("validation_samples"),
                     json.at("validation_checksum")};
  });
}

FolderContents::Finish read_finish(const std::string& summary_location) {
  return read_record(summary_location, [](const Json& json) {
    return FolderContents::Finish{json.at("iterations"), json.at("planned_iterations"), json.value("patience", 0)};
  });
}

std::string metrics_up_to(std::string_view text, std::int64_t step, bool with_validation) {
  std::string kept;
  for (auto end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    const Json line = Json::parse(text.substr(0, end), nullptr, /*allow_exceptions=*/false);
    if (line.contains("step") &&
        (line["step"] < step || (line["step"] == step && (with_validation || !line.contains("validation"))))) {
      kept += text.substr(0, end + 1);
    }
    text.remove_prefix(end + 1);
  }
  return kept;
}

}  // namespace windlass
