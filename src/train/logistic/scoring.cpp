#include "train/logistic/scoring.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/fail.hpp"
#include "base/portable.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kPieceRows = 1024;
constexpr std::int64_t kPieceBytes = 1 << 20;

}  // namespace

Pass::Pass(const SparseText& text, KeyedBatch::Labels labels, WeightReader weights, const Group& workers, int threads)
    : rows_(text.size()),
      piece_rows_(std::clamp<std::int64_t>(kPieceBytes / ceil_div(text.files().bytes(), rows_), 1, kPieceRows)),
      workers_(workers),
      weights_(std::move(weights)),
      batches_(
          [this, &text, labels](std::int64_t round, KeyedBatch& batch) {
            std::vector<std::int64_t> rows(rows_of(round).size());
            std::iota(rows.begin(), rows.end(), rows_of(round).begin);
            batch.read(text, rows, labels);
          },
          0, threads) {}

std::int64_t Pass::rounds() const { return ceil_div(rows_, piece_rows_ * workers_.size()); }

Range Pass::rows_of(std::int64_t round) const {
  const std::int64_t first = (round * workers_.size() + workers_.index()) * piece_rows_;
  return overlap({first, first + piece_rows_}, {0, rows_});
}

Pass::Piece Pass::next() {
  const KeyedBatch& batch = batches_.next();
  Future<float> weights = weights_(batch.keys());
  while (!weights.ready() && batches_.work_ahead()) {
  }
  batch.predict(weights.get(), margins_);
  return {rows_of(round_++), batch.rows().labels, margins_};
}

Scores score_rows(const SparseText& text, const WeightReader& weights, const Group& workers, int threads) {
  std::vector<float> positives;
  std::vector<float> negatives;
  std::array<double, 3> sums{};
  auto& [loss, correct, all_positives] = sums;
  Pass pass(text, KeyedBatch::Labels::required, weights, workers, threads);
  for (std::int64_t round = 0; round < pass.rounds(); ++round) {
    const auto [rows, labels, margins] = pass.next();
    for (std::size_t i = 0; i < labels.size(); ++i) {
      if (std::isnan(margins[i])) refuse("{}: the model's sum for this row overflows", text.locate(rows.begin + i));
      const bool positive = labels[i] > 0;
      loss += log_loss(margins[i], positive);
      correct += (margins[i] > 0) == positive ? 1 : 0;
      (positive ? positives : negatives).push_back(margins[i]);
    }
  }
  all_positives = static_cast<double>(positives.size());
  workers.sum(sums, "the validation's scores");

  const auto rows = static_cast<double>(text.size());
  Scores scores{
      .samples = text.size(), .loss = loss / rows, .outputs = {{"accuracy", Metric::Kind::accuracy, correct, rows}}};
  if (all_positives > 0 && all_positives < rows) {
    const double area = area_under_curve(std::move(positives), std::move(negatives), workers);
    scores.outputs.push_back({"auc", Metric::Kind::other, area, 1});
  }
  scores.outputs.push_back({"loss", Metric::Kind::loss, loss, rows});
  return scores;
}

// Each worker in turn shows its positives to all, so none holds more than its own scores and one other's.
double area_under_curve(std::vector<float> positives, std::vector<float> negatives, const Group& workers) {
  std::ranges::sort(positives);
  std::ranges::sort(negatives);
  std::array sums{0.0, static_cast<double>(positives.size()), static_cast<double>(negatives.size())};
  for (int worker = 0; worker < workers.size(); ++worker) {
    std::vector<float> shown;
    if (worker == workers.index()) shown.swap(positives);
    workers.broadcast_resizing(shown, worker, "the validation's scores");
    std::size_t below = 0;
    std::size_t up_to = 0;
    for (const float score : shown) {
      while (below < negatives.size() && negatives[below] < score) ++below;
      while (up_to < negatives.size() && negatives[up_to] <= score) ++up_to;
      sums[0] += static_cast<double>(below + up_to) / 2;
    }
  }
  workers.sum(sums, "the validation's scores");
  return sums[0] / sums[1] / sums[2];
}

}  // namespace windlass
