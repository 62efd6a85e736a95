// mpirun -n 2 bench_tables SERVERS: the library's calls, on a usual size and on ten times that.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <stdexcept>

#include "base/random.hpp"
#include "windlass/iterative_reduce.hpp"
#include "windlass/table.hpp"

namespace windlass {
namespace {

constexpr int kRounds = 5;
constexpr std::int64_t kUsualValues = 300'000;
constexpr std::int64_t kEmbeddingWidth = 24;

using Timings = std::vector<std::pair<std::string, double>>;

double median_seconds(const Job& job, const std::function<void()>& call) {
  std::array<double, kRounds> seconds{};
  for (double& taken : seconds) {
    job.barrier();
    const auto start = std::chrono::steady_clock::now();
    call();
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  job.barrier();
  std::ranges::sort(seconds);
  return seconds[kRounds / 2];
}

void require(bool holds) {
  if (!holds) throw std::runtime_error("a result is wrong");
}

Timings time_calls(Job& job, std::int64_t count) {
  Timings timings;
  const auto time = [&](const std::string& name, const std::function<void()>& call) {
    timings.emplace_back(name, median_seconds(job, call));
  };
  const std::vector<float> ones(count, 1);
  const auto added = static_cast<float>(kRounds * job.workers());

  auto dense = Table<float>::dense(job, count);
  time("dense: increment", [&] { dense.increment(ones); });
  time("dense: pull", [&] { require(dense.pull().back() == added); });
  time("dense: dot", [&] { require(dense.dot(dense) == double{added} * added * static_cast<double>(count)); });

  for (const std::int64_t width : {std::int64_t{1}, kEmbeddingWidth}) {
    std::vector<Key> keys(count / width);
    for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = RandomKey{}.fork(i).bits;
    auto sparse = Table<float>::sparse(job, {.width = width});
    const std::string name = fmt::format("sparse, rows of {}: ", width);
    time(name + "increment", [&] { sparse.increment(keys, ones); });
    time(name + "pull", [&] { require(sparse.pull(keys).back() == added); });
    time(name + "entries", [&] { require(sparse.entries().keys.size() == keys.size()); });
  }

  time("iterative_reduce: a round", [&] {
    const auto compute = [](const std::vector<float>& result) { return result; };
    const auto combine = [](const auto& updates, const auto& /*result*/) { return updates.back(); };
    require(iterative_reduce(job, ones, 1, compute, combine) == ones);
  });
  return timings;
}

}  // namespace
}  // namespace windlass

int main(int argc, char** argv) {
  using namespace windlass;
  return run({.servers = argc > 1 ? std::stoi(argv[1]) : 0}, [](Job& job) {
    if (!job.is_worker()) return;
    const Timings usual = time_calls(job, kUsualValues);
    const Timings large = time_calls(job, 10 * kUsualValues);
    if (!job.is_first_worker()) return;
    fmt::print("| Call | ms for {} values | For ten times as many | Ratio |\n|---|---|---|---|\n", kUsualValues);
    for (std::size_t i = 0; i < usual.size(); ++i) {
      fmt::print("| {} | {:.2f} | {:.1f} | {:.1f} |\n", usual[i].first, 1e3 * usual[i].second, 1e3 * large[i].second,
                 large[i].second / usual[i].second);
    }
  });
}
