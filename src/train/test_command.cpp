#include <fmt/format.h>

#include "train/commands.hpp"
#include "train/trained_model.hpp"

namespace windlass {

int run_test(const TestOptions& options) {
  return run_ranks([&](Cluster& cluster) {
    const Machine machine = set_up_machine(cluster, options.machine, 0);
    Scores scores;
    cluster.together([&] { scores = open_trained_model(options, cluster, machine)->score(); });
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
