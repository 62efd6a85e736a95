#include "train/job_statistics.hpp"

#include <fmt/ranges.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "train/scores.hpp"

namespace windlass {
namespace {

using Figures = std::array<double, sizeof(RankStatistics) / sizeof(double)>;

RankStatistics own_statistics(const Exchange& exchange, const TimeSheet& time_sheet, const RankWork& work) {
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const ExchangeStatistics counts = exchange.statistics();
  RankStatistics own{.batches = real(work.batches),
                     .epochs = work.epochs,
                     .chunks_read = real(work.chunks_read),
                     .samples_applied = real(counts.batches_applied * work.share),
                     .samples_discarded = real(counts.batches_discarded * work.share),
                     .pushes_applied = real(counts.pushes_applied),
                     .pushes_discarded = real(counts.pushes_discarded),
                     .bytes_sent = real(counts.bytes_sent),
                     .messages_sent = real(counts.messages_sent),
                     .bytes_shared = real(counts.bytes_shared)};
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  own.peak_bytes = real(usage.ru_maxrss) * 1024;
  auto seconds = exchange.seconds();
  for (const auto& [phase, value] : time_sheet.seconds()) seconds[phase] += value;
  seconds["setup"] = work.setup_seconds;
  std::ranges::transform(kPhases, own.seconds.begin(), [&](auto phase) { return seconds[std::string(phase)]; });
  return own;
}

std::string time_table(const JobStatistics& job) {
  std::vector roles{Role::worker};
  if (job.layout.count(Role::server) > 0) roles.push_back(Role::server);
  TextRows rows{{"seconds"}};
  for (const std::string_view phase : kPhases)
    std::ranges::replace(rows.emplace_back(1, std::string(phase))[0], '_', ' ');
  for (const Role role : roles) {
    const int count = job.layout.count(role);
    rows[0].push_back(count > 1 ? "mean " + to_string(role) : to_string(role));
    if (count > 1) rows[0].emplace_back("most");
    for (std::size_t i = 0; i < kPhases.size(); ++i) {
      const auto seconds = job.seconds_in(kPhases[i], role);
      rows[i + 1].push_back(fmt::format("{:.3f}", std::reduce(seconds.begin(), seconds.end()) / count));
      if (count > 1) rows[i + 1].push_back(fmt::format("{:.3f}", std::ranges::max(seconds)));
    }
  }
  return text_table(rows, 1);
}

std::string worker_table(const JobStatistics& job) {
  constexpr int kMostListed = 8;
  const int slowest = job.slowest_rank();
  TextRows rows{{"worker", "batches", "epochs", "ms a batch", "discarded pushes"}};
  for (const RankInfo& rank : job.layout.ranks) {
    if (rank.role != Role::worker || (rank.index >= kMostListed && rank.rank != slowest)) continue;
    const RankStatistics& own = job.ranks[rank.rank];
    rows.push_back({std::to_string(rank.index), fmt::format("{:.0f}", own.batches), fmt::format("{:.2f}", own.epochs),
                    fmt::format("{:.3f}", 1e3 * own.seconds_per_batch()), fmt::format("{:.0f}", own.pushes_discarded)});
  }
  const auto unlisted = job.layout.count(Role::worker) + 1 - std::ssize(rows);
  return text_table(rows, 1) + (unlisted > 0 ? fmt::format("and {} more in summary.json\n", unlisted) : "");
}

/// Beyond the first few, bins double in width, so that it fits a line.
std::string staleness_line(std::span<const std::int64_t> counts) {
  constexpr std::size_t kSingleBins = 8;
  std::vector<std::string> bins;
  for (std::size_t from = 0, to = 1; from < counts.size(); from = to, to = to < kSingleBins ? to + 1 : 2 * to) {
    const auto bin = counts.subspan(from, std::min(to, counts.size()) - from);
    const std::string last = bin.size() > 1 ? fmt::format("-{}", from + bin.size() - 1) : "";
    bins.push_back(fmt::format("{}{}: {}", from, last, std::reduce(bin.begin(), bin.end())));
  }
  return fmt::format("pushes by staleness: {}", fmt::join(bins, ", "));
}

}  // namespace

double RankStatistics::seconds_in(std::string_view phase) const {
  return seconds.at(std::ranges::find(kPhases, phase) - kPhases.begin());
}

double RankStatistics::seconds_per_batch() const {
  return per_count(seconds_in("input") + seconds_in("gradients") + seconds_in("local_update"), batches);
}

std::int64_t JobStatistics::total(double RankStatistics::* count) const {
  std::int64_t sum = 0;
  for (const RankStatistics& rank : ranks) sum += std::llround(rank.*count);
  return sum;
}

std::vector<double> JobStatistics::seconds_in(std::string_view phase, Role role) const {
  std::vector<double> seconds;
  for (const RankInfo& rank : layout.ranks) {
    if (rank.role == role) seconds.push_back(ranks[rank.rank].seconds_in(phase));
  }
  return seconds;
}

int JobStatistics::slowest_rank() const {
  const auto workers = layout.select([](const RankInfo& rank) { return rank.role == Role::worker; });
  return std::ranges::max(workers, {}, [&](int rank) { return ranks[rank].seconds_per_batch(); });
}

JobStatistics gather_statistics(const Cluster& cluster, const Exchange& exchange, const TimeSheet& time_sheet,
                                const RankWork& work) {
  const Group& everyone = cluster.everyone();
  RankStatistics own = own_statistics(exchange, time_sheet, work);
  std::vector<double> staleness(ExchangeStatistics::kMostStaleness + 1);
  if (cluster.self().role == Role::worker) {
    std::ranges::copy(exchange.statistics().staleness, staleness.begin());
  } else {
    own.pushes_applied = 0;
  }
  everyone.sum(staleness, "the staleness of pushes");
  while (staleness.size() > 1 && staleness.back() == 0) staleness.pop_back();

  // Each rank fills its own row, so the sum is the whole table.
  auto row = std::bit_cast<Figures>(own);
  std::vector<double> table(everyone.size() * row.size());
  std::ranges::copy(row, &table[everyone.index() * row.size()]);
  everyone.sum(table, "the ranks' statistics");

  JobStatistics job{.layout = cluster.layout(), .staleness = {staleness.begin(), staleness.end()}};
  for (std::size_t first = 0; first < table.size(); first += row.size()) {
    std::copy_n(&table[first], row.size(), row.begin());
    job.ranks.push_back(std::bit_cast<RankStatistics>(row));
  }
  return job;
}

std::string closing_table(const JobStatistics& job) {
  std::string text = time_table(job) + worker_table(job);
  if (job.ranks.size() == 1) return text.substr(0, text.size() - 1);
  const auto megabytes = [&](auto count) { return static_cast<double>(job.total(count)) / 1e6; };
  return text + fmt::format("{}\nmoved: {:.1f} MB in {} messages, {:.1f} MB through shared memory\nslowest: {}",
                            staleness_line(job.staleness), megabytes(&RankStatistics::bytes_sent),
                            job.total(&RankStatistics::messages_sent), megabytes(&RankStatistics::bytes_shared),
                            to_string(job.layout.ranks[job.slowest_rank()]));
}

}  // namespace windlass
