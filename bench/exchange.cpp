// mpirun -n 2 bench_exchange [KIB...]: times one step of the exchange, which sums the gradients AND applies SGD,
// without and with momentum, beside MPI_Allreduce alone and followed by the same update. Each step starts from freshly
// written gradients.

#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/pages.hpp"
#include "cluster/runtime.hpp"
#include "optim/optimizer.hpp"
#include "sync/exchange.hpp"

namespace windlass {
namespace {

constexpr int kWarmUpSteps = 3;

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  values.erase(values.begin(), values.begin() + kWarmUpSteps);
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void require_all(std::span<const float> values, double expected, const char* what) {
  if (!std::ranges::all_of(values,
                           [&](float value) { return std::abs(value - expected) <= 1e-4 * std::abs(expected); })) {
    throw std::runtime_error(fmt::format("{} gave a wrong result", what));
  }
}

void compare(Cluster& cluster, std::int64_t kib, float momentum) {
  const std::int64_t count = kib * 256;
  const int ranks = cluster.everyone().size();
  const bool one_host = cluster.layout().host_count() == 1;
  const int steps =
      kWarmUpSteps + static_cast<int>(std::clamp<std::int64_t>((one_host ? 1 << 21 : 1 << 17) / kib, 3, 500));
  Mpi& mpi = cluster.everyone().runtime().mpi();
  const auto timed = [&](std::span<float> gradients, const auto& work) {
    std::ranges::fill(gradients, static_cast<float>(cluster.self().rank + 1));
    mpi.call("MPI_Barrier", [] { return MPI_Barrier(MPI_COMM_WORLD); });
    const auto start = std::chrono::steady_clock::now();
    work();
    return seconds_since(start);
  };

  ExchangeSettings settings;
  settings.weight_count = count;
  settings.optimizer = {.schedule = {.base_rate = 1}, .momentum = momentum};
  const auto exchange = make_exchange(cluster, settings, [](std::span<float>) {});
  const Pages plain(count * sizeof(float));
  const Pages plain_weights(plain.size());
  Optimizer optimizer(UpdateRule::sgd, {}, {0, count});
  const auto allreduce = [&] {
    return MPI_Allreduce(MPI_IN_PLACE, plain.as().data(), mpi_count(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  };
  const double sum = ranks * (ranks + 1) / 2.0;
  double history = 0;
  double weight = 0;
  std::vector<double> ours;
  std::vector<double> theirs;
  std::vector<double> theirs_updated;
  for (int step = 0; step < steps; ++step) {
    ours.push_back(timed(exchange->gradients(), [&] { exchange->finish_step(); }));
    weight -= history = momentum * history + sum;
  }
  for (int step = 0; step < steps; ++step) {
    theirs.push_back(timed(plain.as<float>(), [&] { mpi.call("MPI_Allreduce", allreduce); }));
    const auto start = std::chrono::steady_clock::now();
    const float* summed = plain.as<float>().data();
    optimizer.apply(step_scalars(settings.optimizer, step), {0, count}, plain_weights.as<float>().data(), {&summed, 1});
    theirs_updated.push_back(theirs.back() + seconds_since(start));
  }
  exchange->finish();
  require_all(exchange->weights(), weight, "the exchange");
  require_all(plain_weights.as<float>(), weight, "MPI_Allreduce");

  if (cluster.self().rank != 0) return;
  const int hosts = cluster.layout().host_count();
  const double bits_each_way = 2.0 * 32 * static_cast<double>(count) * (hosts - 1) / hosts;
  fmt::print("{:>8} {:>8} {:>12.1f} {:>12.1f} {:>7.2f} {:>18.2f} {:>16.0f}\n", kib, momentum, 1e6 * median(ours),
             1e6 * median(theirs), median(theirs) / median(ours), median(theirs_updated) / median(ours),
             bits_each_way / median(ours) / 1e6);
}

}  // namespace
}  // namespace windlass

int main(int argc, char** argv) {
  return windlass::run_ranks([&](windlass::Cluster& cluster) {
    omp_set_num_threads(1);
    if (cluster.everyone().size() < 2) throw std::runtime_error("start this with mpirun, on two ranks or more");
    std::vector<std::string> sizes(argv + 1, argv + argc);
    if (sizes.empty()) sizes = {"4", "16", "64", "256", "1024", "4096", "16384", "65536", "262144"};
    if (cluster.self().rank == 0) {
      fmt::print("{:>8} {:>8} {:>12} {:>12} {:>7} {:>18} {:>16}\n", "KiB", "momentum", "Windlass, us", "MPI, us",
                 "ratio", "with MPI's update", "Mbit/s each way");
    }
    for (const auto& size : sizes) {
      for (const float momentum : {0.0F, 0.5F}) windlass::compare(cluster, std::stoll(size), momentum);
    }
    return 0;
  });
}
