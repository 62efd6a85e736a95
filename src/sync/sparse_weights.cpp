#include "sync/sparse_weights.hpp"

#include <algorithm>

namespace windlass {

struct SparseWeights::Treatment {
  SparseRule rule;
  bool takes_changes = false;
  float factor = 1;
  std::int64_t step = 0;

  /// Scales combine by their maximum, and all else by its sum.
  void add(std::span<float> sums, std::span<const float> values) const {
    const int scale_at = !rule.scaled ? -1 : (takes_changes ? rule.scale_at() : 1);
    for (int i = 0; i < std::ssize(sums); ++i) {
      sums[i] = i == scale_at ? std::max(sums[i], values[i]) : sums[i] + factor * values[i];
    }
  }
};

namespace {

using Treatment = SparseWeights::Treatment;

struct TakeStep {
  void operator()(Key key, std::span<float> row, std::span<const float> input, const Treatment& how) const {
    if (how.takes_changes) {
      how.rule.catch_up(key, row.data(), how.step);
      how.add(row, input);
    } else {
      how.rule.update(key, row.data(), input.data(), how.factor, how.step);
    }
  }
};

detail::TableHandle sparse_table(TableService& service, int width, bool repeatable) {
  return {service, {.width = width, .staleness = repeatable ? 0 : kAsynchronous, .repeatable = repeatable}};
}

}  // namespace

SparseWeights::SparseWeights(TableService& service, const SparseRule& rule, bool takes_changes, bool repeatable)
    : rule_(rule),
      takes_changes_(takes_changes),
      rows_(sparse_table(service, rule.width(), repeatable)),
      round_(sparse_table(service, takes_changes ? rule.width() : rule.input_width(), repeatable)) {}

Treatment SparseWeights::treatment(float factor, std::int64_t step) const {
  return {rule_, takes_changes_, factor, step};
}

Future<float> SparseWeights::read(std::span<const Key> keys, std::int64_t steps_done) const {
  const auto weigh = [](Key key, std::span<const float> row, std::span<float> weight, const SparseRule& rule,
                        std::int64_t steps) { weight[0] = rule.weight(key, row.data(), steps); };
  return rows_.get(keys, 1, weigh, rule_, steps_done);
}

void SparseWeights::apply(SparsePush push, std::int64_t step) {
  rows_.update(push.keys, push.values, TakeStep{}, treatment(1, step));
}

void SparseWeights::add_to_round(SparsePush push) {
  if (!rule_.scaled) {
    round_.increment_async(push.keys, push.values);
    return;
  }
  const auto add = [](Key, std::span<float> sums, std::span<const float> values, const Treatment& how) {
    how.add(sums, values);
  };
  round_.update(push.keys, push.values, add, treatment(1, 0));
}

void SparseWeights::apply_round(float factor, std::int64_t step) {
  rows_.absorb(round_, TakeStep{}, treatment(factor, step));
}

LocalRows::LocalRows(const SparseWeights& shared, float share)
    : shared_(shared), rule_(shared.rule()), share_(share), rows_(make_sparse_store({.width = rule_.width()}, 0)) {}

template <typename Visitor>
void LocalRows::each_row(std::span<const Key> keys, bool storing, const Visitor& visit) {
  std::array<void*, kBlockRows> rows{};
  for (std::size_t first = 0; first < keys.size(); first += kBlockRows) {
    const auto block = keys.subspan(first, std::min(kBlockRows, keys.size() - first));
    storing ? rows_->insert(block, rows.data()) : rows_->find(block, rows.data());
    for (std::size_t i = 0; i < block.size(); ++i) visit(first + i, static_cast<float*>(rows[i]));
  }
}

std::vector<float> LocalRows::read(std::span<const Key> keys, std::int64_t steps_done) {
  const std::size_t known = keys_.size();
  if (known == 0) first_step_ = steps_done;
  each_row(keys, false, [&](std::size_t i, const float* row) {
    if (row == nullptr) keys_.push_back(keys[i]);
  });
  const auto missing = std::span(keys_).subspan(known);
  std::vector<float> found = shared_.rows().pull(missing);
  const int width = rule_.width();
  // The owner does the same, so that a change covers only this round's steps.
  for (std::size_t i = 0; i < missing.size(); ++i) rule_.catch_up(missing[i], &found[i * width], first_step_);
  fetched_.insert(fetched_.end(), found.begin(), found.end());
  each_row(missing, true, [&](std::size_t i, float* row) { std::copy_n(&found[i * width], width, row); });

  std::vector<float> weights(keys.size());
  each_row(keys, false, [&](std::size_t i, const float* row) { weights[i] = rule_.weight(keys[i], row, steps_done); });
  return weights;
}

void LocalRows::apply(SparsePush gradients, std::int64_t step) {
  if (share_ == 0) return;
  each_row(gradients.keys, false, [&](std::size_t i, float* row) {
    rule_.update(gradients.keys[i], row, &gradients.values[i * rule_.input_width()], 1 / share_, step);
  });
}

SparsePush LocalRows::take_changes() {
  changes_ = {std::exchange(keys_, {}), std::exchange(fetched_, {})};
  const int width = rule_.width();
  each_row(changes_.keys, false, [&](std::size_t i, const float* row) {
    float* change = &changes_.values[i * width];
    for (int j = 0; j < width; ++j)
      change[j] = rule_.scaled && j == rule_.scale_at() ? row[j] : share_ * (row[j] - change[j]);
  });
  rows_->reset_for_reuse();
  return {changes_.keys, changes_.values};
}

}  // namespace windlass
