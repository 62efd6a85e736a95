#include <atomic>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <thread>

#include "base/fail.hpp"
#include "cluster/scenarios/scenarios.hpp"
#include "sync/exchange.hpp"

namespace windlass::scenarios {
namespace {

using namespace std::chrono_literals;

/// Three steps under a short deadline, with `mishap` before a worker's second and before a server serves.
void train_with(Cluster& cluster, std::int64_t weights, const std::function<void()>& mishap) {
  const auto exchange = make_exchange(cluster, {.weight_count = weights}, [](std::span<float>) {});
  cluster.set_timeout(2s);
  for (int step = 0; step < 3 && cluster.self().role == Role::worker; ++step) {
    if (step == 1) mishap();
    exchange->finish_step();
  }
  if (cluster.self().role == Role::server) mishap();
  exchange->finish();
  cluster.set_timeout(1min);
}

void long_pause(Cluster& cluster, bool pausing) {
  const auto cpu_before = std::clock();
  train_with(cluster, 1000, [&] {
    if (pausing) cluster.patiently([] { std::this_thread::sleep_for(4s); });
  });
  require(std::clock() - cpu_before < CLOCKS_PER_SEC, "a rank that waits gives up its core");
}

void compute_now_and_then(std::chrono::seconds length) {
  for (; length > 0s; --length) {
    for (const auto start = std::clock(); std::clock() - start < CLOCKS_PER_SEC / 20;) {
    }
    std::this_thread::sleep_for(950ms);
  }
}

/// Eight steps of asp under a short deadline. Server 0 meets `mishap` after its second update, outside MPI.
void serve_with(Cluster& cluster, std::chrono::milliseconds step_time, const std::function<void()>& mishap) {
  const auto exchange = make_exchange(cluster, {.weight_count = 1000}, [](std::span<float>) {},
                                      {.mode = SyncMode::asp, .push_every = step_time > 0ms ? 8 : 1});
  int updates = 0;
  exchange->observe([&](std::string_view phase, auto /*start*/, auto /*end*/) {
    if (cluster.self().rank == 0 && phase == "update" && ++updates == 2) mishap();
  });
  cluster.set_timeout(2s);
  if (cluster.self().role == Role::worker) {
    for (exchange->rest_at(8); exchange->steps_done() < 8; exchange->finish_step()) {
      std::this_thread::sleep_for(step_time);
    }
  }
  exchange->finish();
  cluster.set_timeout(1min);
}

/// First the server waits past the deadline for local steps, and then the workers for their pull.
void busy_server(Cluster& cluster) {
  const auto cpu_before = std::clock();
  serve_with(cluster, 320ms, [&] { cluster.patiently([] { std::this_thread::sleep_for(2500ms); }); });
  require(std::clock() - cpu_before < CLOCKS_PER_SEC, "a rank that waits gives up its core");
}

void in_training(Cluster& cluster, bool culprit, const std::function<void()>& mishap) {
  train_with(cluster, 1000, culprit ? mishap : [] {});
}

/// Ranks that die, freeze or take long.
void meet_a_deadline(Cluster& cluster, const std::string& fault) {
  const bool last = cluster.self().rank == cluster.everyone().size() - 1;
  if (fault == "freeze") in_training(cluster, last, [] { std::raise(SIGSTOP); });
  if (fault == "freeze-server") in_training(cluster, cluster.self().rank == 0, [] { std::raise(SIGSTOP); });
  if (fault == "freeze-beside-patient-work") {
    train_with(cluster, 1000, [&] {
      if (last) std::raise(SIGSTOP);
      if (cluster.self().rank == 0) cluster.patiently([] { std::this_thread::sleep_for(10min); });
    });
  }
  if (fault == "kill-server") {
    static std::atomic<bool> stop = false;
    std::signal(SIGTERM, [](int) { stop = true; });
    cluster.relay_stop(&stop);
    in_training(cluster, cluster.self().rank == 0, [] {
      std::this_thread::sleep_for(300ms);
      std::raise(SIGKILL);
    });
  }
  if (fault == "list-shared-files") {
    in_training(cluster, last, [] {
      fmt::print("{} files\n", std::ranges::distance(std::filesystem::directory_iterator("/dev/shm")));
    });
  }
  if (fault == "stuck-patient-work" || fault == "slow-patient-work") {
    cluster.set_timeout(500ms);
    cluster.together([&] {
      if (last) fault == "slow-patient-work" ? compute_now_and_then(7s) : std::this_thread::sleep_for(10min);
    });
    cluster.set_timeout(1min);
  }
  if (fault == "dawdle") in_training(cluster, last, [] { std::this_thread::sleep_for(1min); });
  if (fault == "long-pause") long_pause(cluster, last);
}

}  // namespace

void commit_fault(Cluster& cluster, const std::string& fault) {
  const bool last = cluster.self().rank == cluster.everyone().size() - 1;

  if (fault == "refuse-on-all") refuse("no such file");
  if (fault == "refuse-on-workers") {
    cluster.together([&] {
      if (cluster.self().role == Role::worker) refuse("no such file");
    });
    fmt::print("went on\n");
  }
  if (fault == "throw-before-a-collective") {
    cluster.together([&] {
      if (last) throw std::runtime_error("disk on fire");
      cluster.everyone().barrier("nothing");
    });
  }
  if (fault == "refuse-in-training") in_training(cluster, cluster.self().rank > 1, [] { refuse("bad record"); });
  if (fault == "refuse-on-all-mid-transfer") {
    const auto exchange = make_exchange(cluster, {.weight_count = 1 << 22}, [](std::span<float>) {});
    exchange->gradients_finished(1);
    cluster.peers().barrier("transfers to start");
    refuse("bad record");
  }
  if (fault == "disagree-on-servers") cluster.assign_roles(last ? 1 : 0);
  meet_a_deadline(cluster, fault);
  if (fault == "busy-server") busy_server(cluster);
  if (fault == "stuck-server") serve_with(cluster, 0ms, [] { std::this_thread::sleep_for(1min); });
  if (fault == "throw-on-server") serve_with(cluster, 0ms, [] { throw std::runtime_error("disk on fire"); });
  if (fault == "big-model") train_with(cluster, 1 << 24, [] {});
}

}  // namespace windlass::scenarios
