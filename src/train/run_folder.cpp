#include "train/run_folder.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.hpp"
#include "storage/storage.hpp"
#include "train/json.hpp"

namespace windlass {
namespace {

constexpr std::string_view kCluster = "cluster.json";
constexpr std::string_view kMetrics = "metrics.jsonl";
constexpr std::string_view kCheckpoints = "checkpoints";
constexpr std::string_view kSummary = "summary.json";
constexpr std::string_view kTrace = "trace.json";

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
    entry["seconds"] = seconds_of(own);
  }
  return json;
}

bool is_result(std::string_view name) {
  return name == kCluster || name == kMetrics || name == kCheckpoints || name == kTrace || name == "model.caffemodel";
}

}  // namespace

double Summary::samples_per_second() const {
  return per_count(static_cast<double>(job.total(&RankStatistics::samples_applied)), loop.seconds);
}

double Summary::steady_samples_per_second() const {
  const auto samples = static_cast<double>(job.total(&RankStatistics::samples_applied));
  return loop.steady_steps_per_second * per_count(samples, static_cast<double>(run.steps));
}

void RunFolder::require_unused(const std::string& location) {
  if (!storage::exists(location)) return;
  if (!storage::is_folder(location)) refuse("{} is not a folder: choose another --out", location);
  if (storage::exists(storage::join(location, kSummary))) {
    refuse("{} holds a finished run: choose another --out", location);
  }
  const auto names = storage::list(location);
  if (const auto found = std::ranges::find_if(names, is_result); found != names.end()) {
    refuse("{} holds {} from another run: choose another --out, or remove that run's files", location, *found);
  }
}

RunFolder RunFolder::create(const std::string& location, const JobLayout& layout) {
  require_unused(location);
  RunFolder folder(location);
  folder.write(kCluster, text_of(json_of(layout), kIndented));
  storage::make_folder(storage::join(location, kCheckpoints));
  storage::append(storage::join(location, kMetrics), "");
  return folder;
}

RunFolder RunFolder::create_numbered(std::string_view name, const JobLayout& layout) {
  for (int number = 1;; ++number) {
    const std::string location = fmt::format("runs/{}-{}", name, number);
    if (storage::exists(location)) continue;
    try {
      return create(location, layout);
    } catch (const InputError&) {
      // A job that started at the same moment may have taken this number.
      if (!storage::exists(storage::join(location, kCluster))) throw;
    }
  }
}

void RunFolder::record(const Status& status, double seconds) const {
  const Json line = {{"step", status.step},
                     {"seconds", seconds},
                     {"epoch", status.epoch},
                     {"loss", status.loss},
                     {"learning_rate", status.learning_rate},
                     {"samples_per_second", status.samples_per_second}};
  storage::append(storage::join(location_, kMetrics), text_of(line, kOneLine));
}

void RunFolder::record(std::int64_t step, const Scores& validation, double seconds) const {
  const Json line = {{"step", step},
                     {"seconds", seconds},
                     {"validation", json_of(validation)},
                     {"validation_samples", validation.samples}};
  storage::append(storage::join(location_, kMetrics), text_of(line, kOneLine));
}

std::string RunFolder::save_snapshot(std::int64_t step, std::string_view file_name, std::string_view bytes) const {
  return write(fmt::format("{}/step-{:08}/{}", kCheckpoints, step, file_name), bytes);
}

std::string RunFolder::save_model(std::string_view file_name, std::string_view bytes) const {
  return write(file_name, bytes);
}

std::string RunFolder::trace_location() const { return storage::join(location_, kTrace); }

void RunFolder::finish(const Summary& summary) const {
  const RunSettings& run = summary.run;
  const LoopResult& loop = summary.loop;
  Json json = {{"iterations", run.steps},
               {"epochs", run.epochs_after(run.steps)},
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
  write(kSummary, text_of(json, kIndented));
}

std::string RunFolder::write(std::string_view name, std::string_view bytes) const {
  std::string file = storage::join(location_, name);
  storage::write_file(file, bytes);
  return file;
}

}  // namespace windlass
