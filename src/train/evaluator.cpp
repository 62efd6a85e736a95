#include "train/evaluator.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "data/loader.hpp"

namespace windlass {

Evaluator::Evaluator(const Model& model, const PhaseData& data, Backend& backend, std::int64_t batch,
                     const Group& workers)
    : runner_(model, Phase::test, data, backend),
      data_(data.samples.get()),
      batch_(std::min(batch, data_->size())),
      workers_(&workers) {
  if (runner_.metrics().empty()) {
    refuse("{}: the net has no loss or accuracy in its TEST phase, so there is nothing to score",
           model.sources(Phase::test).front().place);
  }
  runner_.program_for(batch_);
}

Scores Evaluator::evaluate(const Arenas& arenas, std::int64_t samples) {
  const auto& metrics = runner_.metrics();
  std::vector<double> totals(2 * metrics.size() + 1);
  const auto sums = std::span(totals).first(metrics.size());
  const auto counts = std::span(totals).subspan(metrics.size(), metrics.size());
  double& visited = totals.back();

  Loader loader(*data_, Schedule::evaluation(*data_, batch_, {workers_->index(), workers_->size()}));
  for (std::int64_t first = workers_->index() * batch_; first < samples; first += workers_->size() * batch_) {
    const Batch& batch = loader.next();
    const Range rows{0, std::min(batch.size(), samples - first)};
    runner_.check_and_count(batch, rows, counts);
    runner_.run(batch, rows, {.arenas = arenas, .same_values = visited > 0}, sums);
    visited += static_cast<double>(rows.size());
  }
  workers_->sum(totals, "the scores");

  Scores scores{.samples = static_cast<std::int64_t>(visited), .loss = runner_.loss(sums, counts)};
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    scores.outputs.push_back({metrics[i].name, metrics[i].kind, sums[i], counts[i]});
  }
  return scores;
}

}  // namespace windlass
