#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "checkpoint/run_state.hpp"
#include "launch/commands.hpp"
#include "launch/job_state.hpp"
#include "storage/storage.hpp"

namespace windlass::launch {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMaxMetricsBytes = std::size_t{1} << 30U;

/// The latest figures of the run. A line that is still being written does not parse, and is passed over.
Json progress_of(const std::string& out) {
  Json progress = Json::object();
  if (const auto metrics = storage::join(out, "metrics.jsonl"); storage::exists(metrics)) {
    std::istringstream lines(storage::read_file(metrics, kMaxMetricsBytes));
    for (std::string line; std::getline(lines, line);) {
      if (Json figures = Json::parse(line, nullptr, false); figures.is_object()) {
        if (figures.contains("validation")) figures.erase("step");  // which belongs with the epoch and the loss
        progress.update(figures);
      }
    }
  }
  if (const auto step = read_run_state(out).checkpoint_step) progress["checkpoint"] = *step;
  return progress;
}

Json report_of(const JobFolder& job) {
  const JobState state = state_of(job);
  const JobRecord& record = state.record;
  Json report = {{"job", job.path().string()},
                 {"id", job.id()},
                 {"state", state.word},
                 {"detail", state.detail},
                 {"workers", record.shape.workers},
                 {"servers", record.shape.servers},
                 {"restarts", std::max(record.starts - 1, 0)}};
  if (record.fault)
    report["failure"] = {{"rank", record.fault->rank ? Json(*record.fault->rank) : Json()},
                         {"cause", record.fault->cause}};
  if (!record.shape.out.empty()) {
    report["out"] = record.shape.out;
    try {
      report["progress"] = progress_of(record.shape.out);
    } catch (const std::runtime_error& error) {  // this shell may lack the job's credentials
      fmt::print(stderr, "windlass: warning: {}\n", error.what());
    }
  }
  if (const Json spec = Json::parse(job.read(job.spec()), nullptr, false); spec.contains("ranks"))
    report["ranks"] = spec["ranks"];
  return report;
}

std::string progress_line(const Json& progress) {
  std::string line = progress.contains("step") ? "step " + progress["step"].dump() : "no step yet";
  const auto add = [&](const Json& figures, const std::string& key, const std::string& name) {
    if (figures.contains(key) && figures[key].is_number())
      line += fmt::format(", {} {:.5g}", name, figures[key].get<double>());
  };
  add(progress, "epoch", "epoch");
  add(progress, "loss", "loss");
  add(progress, "samples_per_second", "samples/s");
  const Json validation = progress.value("validation", Json::object());
  for (const auto& [name, value] : validation.items()) add(validation, name, "validation " + name);
  if (progress.contains("checkpoint")) line += "; checkpoint at step " + progress["checkpoint"].dump();
  return line;
}

void print_report(const JobFolder& job, const Json& report) {
  const auto print = [](std::string_view label, const std::string& text) { fmt::print("{:<10}{}\n", label, text); };
  const std::string state = report["state"];
  const std::string detail = report["detail"];
  const int restarts = report["restarts"];
  print("job", fmt::format("{} (id {})", job.path().string(), job.id()));
  print("state",
        fmt::format("{}{}{}", state, detail.empty() ? "" : " (" + detail + ")",
                    restarts == 0 ? "" : fmt::format(", after {} restart{}", restarts, restarts == 1 ? "" : "s")));
  if (report.contains("failure")) {
    const Json& rank = report["failure"]["rank"];
    print(state == "failed" ? "cause" : "earlier",
          to_string({rank.is_null() ? std::nullopt : std::optional(rank.get<int>()), report["failure"]["cause"]}));
  }
  if (report.contains("out")) print("run", report["out"]);
  if (report.contains("progress")) print("progress", progress_line(report["progress"]));
  print("logs", fmt::format("{}, and rank-N.log beside it; rank {} reports progress", job.log().string(),
                            report["servers"].dump()));
  for (const Json& rank : report.value("ranks", Json::array())) {
    print("rank " + rank.at("rank").dump(),
          fmt::format("{} {} on {}: {}", rank.value("role", ""), rank.value("index", 0), rank.value("host", ""),
                      rank.value("device", "")));
  }
}

}  // namespace

int status(const JobFolder& job, bool as_json) {
  const Json report = report_of(job);
  if (as_json) {
    fmt::print("{}\n", report.dump(2, ' ', false, Json::error_handler_t::replace));
  } else {
    print_report(job, report);
  }
  return 0;
}

}  // namespace windlass::launch
