// bench_checkpoint FOLDER [SERVERS]: how long a checkpoint of a 100 MB model with momentum pauses training, beside a
// plain copy of the same state by the same owners. It runs on any number of ranks, and removes the folder.

#include "checkpoint/checkpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/fail.hpp"
#include "storage/storage.hpp"
#include "train/checkpointer.hpp"
#include "train/machine.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kWeights = 25'000'000;
constexpr int kRounds = 9;

/// All of the state is the exchange's.
class NoLearner final : public Learner {
 public:
  void compute_gradients() override {}
  std::span<const double> take_losses(bool /*all*/) override { return {}; }
  void reconcile() override {}
  std::optional<Scores> validate(Validation /*validation*/) override { return std::nullopt; }
  std::optional<std::string> serialize() const override { return std::nullopt; }
  std::string file_name() const override { return {}; }
  void restore(const SavedState& /*state*/, std::int64_t /*next_batch*/) override {}
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Between arrays whose pages are all there, on every owner at once.
double time_plain_copies(const Cluster& cluster, Exchange& exchange) {
  Part part;
  exchange.save(part);
  const Pages from(part.bytes() + 1);
  const Pages to(from.size());
  std::ranges::fill(from.as(), std::byte{1});
  std::vector<double> seconds;
  for (int round = 0; round <= kRounds; ++round) {
    cluster.everyone().barrier("a copy");
    const Stopwatch watch;
    std::memcpy(to.as().data(), from.as().data(), from.size());
    cluster.everyone().barrier("a copy");
    if (round > 0) seconds.push_back(watch.seconds());
  }
  return median(seconds);
}

int measure(Cluster& cluster, const std::string& location, int servers) {
  cluster.assign_roles(servers);
  const bool works = cluster.self().role == Role::worker;
  const auto exchange = make_exchange(cluster, {.weight_count = kWeights, .optimizer = {.momentum = 0.9F}},
                                      [](std::span<float> /*weights*/) {});
  const double copy = time_plain_copies(cluster, *exchange);

  std::optional<RunFolder> folder;
  if (is_first_worker(cluster)) {
    if (storage::exists(location)) refuse("{} exists: name a new folder", location);
    folder.emplace(location).begin(cluster.layout(), {});
  }
  NoLearner learner;
  Checkpointer checkpointer({.cluster = cluster,
                             .exchange = *exchange,
                             .learner = works ? &learner : nullptr,
                             .location = location,
                             .folder = folder ? &*folder : nullptr,
                             .first_after_seconds = 0});
  if (!works) {
    checkpointer.serve();
    exchange->finish();
    return 0;
  }

  // A server copies while the workers go on, so the pause is what the checkpoint adds to the next step.
  std::ranges::fill(exchange->gradients(), 1.0F);
  const auto step = [&] {
    exchange->finish_step();
    cluster.peers().barrier("a step");
  };
  const auto take = [&](Then then) {
    checkpointer.take({.step = exchange->steps_done(), .next_batches = {0}}, then, false);
  };
  std::vector<double> pauses;
  std::vector<double> writes;
  for (int round = 0; round < kRounds; ++round) {
    for (int warm_up = 0; warm_up < (round == 0 ? 20 : 2); ++warm_up) step();
    Stopwatch watch;
    step();
    const double plain_step = watch.lap();
    take(Then::go_on);
    const double taking = watch.seconds();
    if (servers > 0) step();
    pauses.push_back(servers > 0 ? watch.seconds() - plain_step : taking);
    while (folder && !checkpointer.take_news()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    writes.push_back(watch.seconds());
    std::this_thread::sleep_for(std::chrono::milliseconds(300));  // the old checkpoint is being removed
  }
  step();
  take(Then::finish);
  exchange->finish();
  if (!folder) return 0;

  std::vector<float> saved(kWeights);
  Checkpoint::open(location).read(kWeightsName, 0, saved);
  expect(saved.front() != 0 && std::ranges::equal(saved, exchange->weights()), "the checkpoint has the weights");
  fmt::print("copy {:.1f} ms, pause {:.1f} ms ({:.2f} times; the first {:.1f} ms), published after {:.2f} s\n",
             1e3 * copy, 1e3 * median(pauses), median(pauses) / copy, 1e3 * pauses.front(), median(writes));
  folder.reset();
  storage::remove(location);
  return 0;
}

}  // namespace
}  // namespace windlass

int main(int argc, char** argv) {
  return windlass::run_ranks([&](windlass::Cluster& cluster) {
    if (argc < 2) windlass::refuse("usage: bench_checkpoint FOLDER [SERVERS]");
    return windlass::measure(cluster, argv[1], argc > 2 ? std::stoi(argv[2]) : 0);
  });
}
