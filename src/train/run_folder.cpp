#include "train/run_folder.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kCluster = "cluster.json";
constexpr std::string_view kMetrics = "metrics.jsonl";
constexpr std::string_view kCheckpoints = "checkpoints";
constexpr std::string_view kSummary = "summary.json";

constexpr int kOneLine = -1;
constexpr int kIndented = 2;

// Layer names are the user's bytes, and need not be UTF-8.
std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json json_of(const JobLayout& layout) {
  Json ranks = Json::array();
  for (const RankInfo& rank : layout.ranks) {
    ranks.push_back({{"rank", rank.rank},
                     {"role", to_string(rank.role)},
                     {"index", rank.index},
                     {"host", rank.host},
                     {"cores", rank.cores}});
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

bool is_result(std::string_view name) {
  return name == kCluster || name == kMetrics || name == kCheckpoints || name == "model.caffemodel";
}

}  // namespace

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

void RunFolder::finish(const Summary& summary) const {
  const Json json = {{"iterations", summary.iterations},
                     {"samples", summary.iterations * summary.global_batch},
                     {"epochs", summary.epochs},
                     {"global_batch", summary.global_batch},
                     {"seed", summary.seed},
                     {"workers", summary.workers},
                     {"servers", summary.servers},
                     {"sync", summary.sync},
                     {"device", summary.device},
                     {"threads", summary.threads},
                     {"samples_per_second", summary.samples_per_second},
                     {"steady_samples_per_second", summary.steady_samples_per_second},
                     {"chunks_read", summary.chunks_read},
                     {"training_loss", summary.training_loss ? Json(*summary.training_loss) : Json()},
                     {"validation", json_of(summary.validation.value_or(Scores{}))},
                     {"validation_samples", summary.validation ? summary.validation->samples : 0},
                     {"seconds", summary.seconds}};
  write(kSummary, text_of(json, kIndented));
}

std::string RunFolder::write(std::string_view name, std::string_view bytes) const {
  std::string file = storage::join(location_, name);
  storage::write_file(file, bytes);
  return file;
}

}  // namespace windlass
