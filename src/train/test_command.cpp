#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "base/pages.hpp"
#include "train/commands.hpp"
#include "train/evaluator.hpp"
#include "train/machine.hpp"
#include "train/run_settings.hpp"
#include "train/weights.hpp"

namespace windlass {
namespace {

Scores score_weights(const TestOptions& options, Cluster& cluster, const Machine& machine) {
  const Solver solver = choose_solver(options);
  const auto model = load_model(solver.model, solver.random_seed.value_or(kDefaultSeed));
  const PhaseData data = open_and_bind(*model, Phase::test, {"--data", options.data}, cluster.host_peers());

  const Pages weights(model->parameters().weight_count() * sizeof(float));
  const Pages buffers(model->parameters().buffer_count() * sizeof(float));
  const Arenas arenas{.weights = weights.as<float>(), .buffers = buffers.as<float>()};
  require_weights(*model, options.weights, arenas);

  const std::int64_t batch = options.batch.value_or(data.net_batch);
  Evaluator evaluator(*model, data, *machine.device.backend, batch, cluster.peers());
  cluster.peers().agree(RandomKey{}.fork(evaluator.size()).fork(batch).bits, "the batch or the amount of data");
  introduce(machine, cluster);
  return evaluator.evaluate(arenas, evaluator.size());
}

}  // namespace

int run_test(const TestOptions& options) {
  return run_ranks([&](Cluster& cluster) {
    const Machine machine = set_up_machine(cluster, options.machine, 0);
    Scores scores;
    cluster.together([&] { scores = score_weights(options, cluster, machine); });
    machine.progress->say(fmt::format("samples: {}", scores.samples));
    for (const Score& score : scores.outputs) {
      const bool hits = score.kind == Metric::Kind::accuracy;
      machine.progress->say(fmt::format("{}: {:.6g}{}", score.name, score.value(),
                                        hits ? fmt::format(" ({:.0f} of {:.0f})", score.sum, score.count) : ""));
    }
    return 0;
  });
}

}  // namespace windlass
