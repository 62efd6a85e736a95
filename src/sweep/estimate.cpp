#include "sweep/estimate.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.hpp"
#include "base/json.hpp"
#include "report/charts.hpp"
#include "report/sweep_files.hpp"
#include "storage/storage.hpp"
#include "sweep/recommendation.hpp"
#include "sync/sync_rule.hpp"

namespace windlass::sweep {
namespace {

using report::figure;
using report::percent;

constexpr int kMostWorkersByDefault = 1024;
constexpr double kUsualFabricLatency = 2e-6;
constexpr double kUsualSocketLatency = 25e-6;
constexpr double kLeastUsefulEfficiency = 0.7;
constexpr double kBytesPerGigabit = 1e9 / 8;

struct Basis {
  Costs costs;
  Network network;
  int workers_per_host = 1;
  double batch = 1;
  std::vector<std::string> lines;  // each figure, and where it comes from
};

const char* origin(bool given, bool measured = true) { return given ? "given" : measured ? "measured" : "assumed"; }

void choose_costs(const EstimateOptions& options, const report::RunRecord& run, Basis& basis) {
  Costs& costs = basis.costs = calibrate(run);
  costs.unevenness = options.unevenness.value_or(costs.unevenness);
  if (options.on_gpu && options.on_gpu != costs.on_gpu && !options.rate)
    refuse("--device: {} ran on {}, so give the other device's --rate", run.name, run.summary->device);
  costs.on_gpu = options.on_gpu.value_or(costs.on_gpu);
  if (costs.on_gpu) costs.step.dense_layers.clear();
  if (options.rate) {
    costs.gradient_seconds = 1 / *options.rate;
    costs.input_seconds = 0;
  }
  basis.lines.push_back(fmt::format(
      "compute: {} samples/s on each {} worker ({}), varying by {:.1f}% from step to step ({}); {} weights",
      figure(1 / costs.gradient_seconds), costs.on_gpu ? "GPU" : "CPU", origin(options.rate.has_value()),
      100 * costs.unevenness, origin(options.unevenness.has_value()), fmt::group_digits(costs.step.weights)));
  if (run.crowded && !options.rate)
    basis.lines.emplace_back("warning: the run had more threads than cores, so its rate is too low");
}

void choose_network(const EstimateOptions& options, const report::RunRecord& run, Basis& basis) {
  if (!run.link && !options.gigabits)
    refuse("{} ran on one host, so it measured no network: give --link, or a run on two hosts", run.name);
  Network& network = basis.network = run.link.value_or(Network{});
  network.on_sockets = options.on_sockets.value_or(network.on_sockets);
  const bool latency_holds = run.link && run.link->on_sockets == network.on_sockets;
  if (!latency_holds) network.latency_seconds = network.on_sockets ? kUsualSocketLatency : kUsualFabricLatency;
  if (options.microseconds) network.latency_seconds = *options.microseconds * 1e-6;
  if (options.gigabits) network.bytes_per_second = *options.gigabits * kBytesPerGigabit;
  basis.lines.push_back(fmt::format(
      "network: {} Gbit/s for each node ({}), a latency of {} us ({}), over {} ({}); {} on a node",
      figure(network.bytes_per_second / kBytesPerGigabit), origin(options.gigabits.has_value()),
      figure(network.latency_seconds * 1e6), origin(options.microseconds.has_value(), latency_holds),
      network.on_sockets ? "sockets" : "a fabric", origin(options.on_sockets.has_value(), run.link.has_value()),
      counted(basis.workers_per_host, "worker")));
}

/// Of a sweep, its largest point of plain allreduce.
std::string run_to_calibrate_on(const std::string& folder) {
  if (!report::is_sweep(folder)) return folder;
  auto results = report::read_sweep(folder).results;
  std::erase_if(results,
                [](const report::Result& result) { return !result.is_on_curves() || result.point.servers > 0; });
  const auto is_another = [&](const report::Result& result) {
    return result.point.workload != results.front().point.workload;
  };
  if (results.empty() || std::ranges::any_of(results, is_another))
    refuse("{}: is not a sweep of one workload under allreduce; name one of the runs in it",
           storage::public_name(folder));
  const auto largest =
      std::ranges::max_element(results, {}, [](const report::Result& result) { return result.point.workers; });
  return storage::join(folder, fmt::format("{}/{}-1", largest->point.folder(), report::kOurProgram));
}

Basis choose_basis(const EstimateOptions& options) {
  const report::RunRecord run = report::read_run(run_to_calibrate_on(options.run), /*with_curves=*/false);
  Basis basis;
  choose_costs(options, run, basis);
  const Arrangement own = arrangement_of(run);
  basis.workers_per_host = options.workers_per_node.value_or(own.workers_per_host);
  basis.batch = options.batch ? static_cast<double>(*options.batch) : own.batch;
  choose_network(options, run, basis);
  return basis;
}

std::vector<Forecast> forecasts(const EstimateOptions& options, const Basis& basis) {
  std::vector<int> counts = options.workers;
  const auto most = std::min<std::int64_t>(kMostWorkersByDefault, options.global_batch.value_or(kMostWorkersByDefault));
  for (int count = 1; options.workers.empty() && count <= most; count *= 2) counts.push_back(count);
  std::ranges::sort(counts);
  std::vector<Forecast> rows;
  for (const int workers : counts) {
    if (options.global_batch && workers > *options.global_batch)
      refuse("--global-batch {} leaves some of {} workers without a sample", *options.global_batch, workers);
    const Arrangement arrangement{
        workers,
        basis.workers_per_host,
        options.global_batch ? static_cast<double>(*options.global_batch) / workers : basis.batch,
        choose_sync_mode(options.mode, options.servers),
        options.servers,
        1,
        options.global_batch.has_value()};
    const bool is_chosen = options.mode || options.servers > 0;
    rows.push_back((is_chosen ? forecast : recommend)(basis.costs, basis.network, arrangement));
  }
  return rows;
}

Json json_of(const Forecast& row) {
  const auto& [gradients, input, update, uneven_steps, bandwidth, latency, copying] = row.step;
  return {{"workers", row.arrangement.workers},
          {"sync", to_string(row.arrangement.mode)},
          {"servers", row.arrangement.servers},
          {"push_every", row.arrangement.push_every},
          {"nodes", row.arrangement.worker_hosts() + row.arrangement.servers},
          {"step_seconds", row.step.seconds()},
          {"samples_per_second", row.samples_per_second()},
          {"efficiency", row.efficiency},
          {"bottleneck", row.bottleneck()},
          {"seconds",
           {{"gradients", gradients},
            {"input", input},
            {"update", update},
            {"uneven_steps", uneven_steps},
            {"bandwidth", bandwidth},
            {"latency", latency},
            {"copying", copying}}}};
}

std::string as_table(const std::vector<Forecast>& rows) {
  TextRows table{{"mode", "bottleneck", "workers", "nodes", "ms a step", "samples/s", "efficiency"}};
  for (const Forecast& row : rows) {
    const Arrangement& at = row.arrangement;
    table.push_back({at.options(), row.bottleneck(), std::to_string(at.workers),
                     std::to_string(at.worker_hosts() + at.servers), figure(1e3 * row.step.seconds()),
                     figure(row.samples_per_second()), percent(row.efficiency)});
  }
  return text_table(table, 2);
}

void plot(const std::vector<Forecast>& rows, const EstimateOptions& options) {
  using namespace report;
  Series predicted{"predicted, not measured", {}, Series::Style::dashed};
  for (const Forecast& row : rows)
    predicted.points.push_back({static_cast<double>(row.arrangement.workers), 100 * row.efficiency});
  const Series ideal{
      "ideal", {{predicted.points.front().x, 100}, {predicted.points.back().x, 100}}, Series::Style::guide};
  const LineChart chart{fmt::format("Predicted {}-scaling efficiency", options.global_batch ? "strong" : "weak"),
                        {"workers", Axis::Scale::doubling},
                        {"percent of the ideal", Axis::Scale::from_zero},
                        {ideal, predicted}};
  storage::write_file(options.plot, svg_file(chart), storage::IfExists::replace);
}

}  // namespace

std::string estimate(const EstimateOptions& options) {
  const Basis basis = choose_basis(options);
  const std::vector<Forecast> rows = forecasts(options, basis);
  const Forecast best = recommend(basis.costs, basis.network, rows.back().arrangement);
  const auto alternative = inexact_alternative(basis.costs, basis.network, best);
  if (!options.plot.empty()) plot(rows, options);

  if (options.as_json) {
    Json json = {{"predicted", true}, {"basis", basis.lines}, {"recommended", json_of(best)}};
    if (alternative) json["faster_but_inexact"] = json_of(*alternative);
    for (const Forecast& row : rows) json["predictions"].push_back(json_of(row));
    return text_of(json, kIndented);
  }
  std::string text = fmt::format(
      "PREDICTED by the cost model, not measured: {} scaling from {}\n{}\n\n{}\nRecommended for {}: {}, predicted at "
      "{}.\n",
      options.global_batch ? "strong" : "weak", storage::public_name(options.run), fmt::join(basis.lines, "\n"),
      as_table(rows), counted(best.arrangement.workers, "worker"), best.arrangement.options(),
      percent(best.efficiency));
  const auto wasteful =
      std::ranges::find_if(rows, [](const Forecast& row) { return row.efficiency < kLeastUsefulEfficiency; });
  if (wasteful != rows.end() && wasteful != rows.begin()) {
    text += fmt::format("Efficiency is predicted to stay above {} only up to {}.\n", percent(kLeastUsefulEfficiency),
                        counted(std::prev(wasteful)->arrangement.workers, "worker"));
  }
  if (alternative) {
    text += fmt::format("{} is predicted at {}, but changes the result.\n", alternative->arrangement.options(),
                        percent(alternative->efficiency));
  }
  return text;
}

}  // namespace windlass::sweep
