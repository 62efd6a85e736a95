#include "library/embeddings.hpp"

#include <algorithm>
#include <atomic>

#include "base/fail.hpp"
#include "optim/optimizer.hpp"
#include "optim/own_rule.hpp"
#include "ps/tables/saved_shards.hpp"
#include "storage/storage.hpp"
#include "train/table_files.hpp"

namespace windlass {
namespace {

// Functions that run on a shard can capture nothing.
std::atomic<const OwnRule*> own_rule = nullptr;

struct RowStep {
  std::size_t table = 0;
  std::int64_t step = 0;
  bool by_own_rule = false;
  UpdateRule rule = UpdateRule::sgd;
  StepScalars scalars;
};

/// The `index`th stretch of a stored row, which is empty if the rule keeps no such history.
std::span<float> stretch(std::span<float> row, std::size_t index, std::size_t width) {
  return index * width < row.size() ? row.subspan(index * width, width) : std::span<float>{};
}

constexpr auto kStepRow = [](Key key, std::span<float> row, std::span<const float> gradient, const RowStep& step) {
  const auto weights = stretch(row, 0, gradient.size());
  const auto first = stretch(row, 1, gradient.size());
  const auto second = stretch(row, 2, gradient.size());
  if (step.by_own_rule) {
    std::vector<float> scratch(gradient.begin(), gradient.end());
    own_rule.load()->apply(step.scalars,
                           {.table = step.table,
                            .first = key,
                            .weights = weights,
                            .history = first,
                            .second_history = second,
                            .step = step.step},
                           scratch);
    return;
  }
  visit_rule(step.rule, [&]<typename Rule>(Rule) {
    for (std::size_t i = 0; i < weights.size(); ++i) {
      History history{first.empty() ? 0 : first[i], second.empty() ? 0 : second[i]};
      weights[i] = stepped<Rule>(step.scalars, weights[i], gradient[i], history);
      if (!first.empty()) first[i] = history.first;
      if (!second.empty()) second[i] = history.second;
    }
  });
};

constexpr auto kLeadingColumns = [](std::span<const float> row, std::span<float> into) {
  std::ranges::copy(row.first(into.size()), into.begin());
};

int histories_of(const OptimizerSettings& optimizer) {
  if (optimizer.rule == UpdateRule::sgd && optimizer.momentum == 0 && optimizer.own_rule == nullptr) return 0;
  return history_count(optimizer.rule, optimizer.own_rule);
}

std::string write_weights(const WholeShard& shard) {
  const RowType type{.width = shard.shape.width - shard.shape.zero_columns};
  const auto walk = [&](const RowVisitor& visit) {
    walk_of(shard)([&](std::span<const Key> keys, std::span<const std::byte> rows) {
      std::vector<std::byte> weights(keys.size() * type.bytes());
      for (std::size_t i = 0; i < keys.size(); ++i) {
        std::copy_n(&rows[i * shard.shape.row_bytes()], type.bytes(), &weights[i * type.bytes()]);
      }
      visit(keys, weights);
    });
  };
  hand_in_rows(shard, shard.arguments, type, shard.rows.size(), walk);
  return {};
}

}  // namespace

OwnRuleForRows::OwnRuleForRows(const OwnRule* rule) { own_rule = rule; }

OwnRuleForRows::~OwnRuleForRows() { own_rule = nullptr; }

Embeddings::Embeddings(Job& job, std::span<const EmbeddingTable> tables, const RunSettings& run)
    : job_(job), run_(run) {
  const bool lockstep = run.sync.lockstep();
  for (const EmbeddingTable& table : tables) {
    const std::int64_t histories = table.width * histories_of(run.optimizer);
    const detail::TableShape shape{.width = table.width + histories,
                                   .random_range = table.random_range,
                                   .zero_columns = histories,
                                   .seed = RandomKey{run.seed}.fork(table.name).bits,
                                   .staleness = lockstep ? 0 : kAsynchronous,
                                   .repeatable = lockstep};
    Held& held = tables_.emplace_back(table, Table<float>({job.tables(), shape}));
    if (lockstep) held.sums = Table<float>::sparse(job, {.width = table.width, .repeatable = true});
  }
  if (!empty()) synchronize_tables(job);
}

std::vector<std::uint64_t> Embeddings::numbers() const {
  std::vector<std::uint64_t> numbers(tables_.size());
  std::ranges::transform(tables_, numbers.begin(), [](const Held& held) { return held.rows.handle().number(); });
  return numbers;
}

EmbeddingRows Embeddings::look_up(std::size_t table, std::span<const Key> keys) {
  if (table >= tables_.size()) refuse("the model has {} embedding tables, so no number {}", tables_.size(), table);
  Held& held = tables_[table];
  const auto width = static_cast<std::size_t>(held.definition.width);
  Fetched& fetched = held.fetched.emplace_back();
  std::ranges::copy_if(keys, std::back_inserter(fetched.keys),
                       [&](Key key) { return held.known.try_emplace(key).second; });
  const auto weights_only = [](Key, std::span<const float> row, std::span<float> into) { kLeadingColumns(row, into); };
  fetched.weights = held.rows.get(fetched.keys, held.definition.width, weights_only).get();
  fetched.gradients.resize(fetched.weights.size());
  for (std::size_t i = 0; i < fetched.keys.size(); ++i) {
    held.known[fetched.keys[i]] = {&fetched.weights[i * width], &fetched.gradients[i * width]};
  }

  EmbeddingRows rows;
  for (const Key key : keys) {
    const Row row = held.known[key];
    rows.weights.emplace_back(row.weights, width);
    rows.gradients.emplace_back(row.gradient, width);
  }
  return rows;
}

void Embeddings::push(std::int64_t step, std::int64_t samples) {
  const bool lockstep = run_.sync.lockstep();
  RowStep how{.step = step,
              .by_own_rule = run_.optimizer.own_rule != nullptr,
              .rule = run_.optimizer.rule,
              .scalars = step_scalars(run_.optimizer, step)};
  // As with dense weights, a worker on its own takes its share of a step on its own mean.
  how.scalars.gradient_scale =
      1 / static_cast<float>(lockstep ? run_.global_batch : std::max<std::int64_t>(samples, 1));
  if (!lockstep) how.scalars.rate *= static_cast<float>(samples) / static_cast<float>(run_.global_batch);

  for (Held& held : tables_) {
    for (const Fetched& fetched : held.fetched) {
      if (lockstep) {
        held.sums->increment_async(fetched.keys, fetched.gradients);
      } else {
        held.rows.update(fetched.keys, fetched.gradients, kStepRow, how).wait();
      }
    }
    // A clock's changes are applied worker by worker.
    if (lockstep && job_.index() == job_.workers() - 1) held.rows.absorb(*held.sums, kStepRow, how);
    ++how.table;
  }
  if (lockstep && !empty()) advance_clock(job_);
  forget();
}

void Embeddings::forget() {
  for (Held& held : tables_) {
    held.known.clear();
    held.fetched.clear();
  }
}

void Embeddings::save(const std::string& folder) const {
  for (const Held& held : tables_) {
    save_table_by(held.rows.handle(), storage::join(folder, held.definition.name),
                  detail::Enrolled<write_weights>::kNumber, {});
  }
}

std::vector<Table<float>> Embeddings::take_weights() {
  std::vector<Table<float>> weights;
  for (Held& held : tables_) {
    // A row that training never saw reads as it would have started.
    const auto& shape = held.rows.handle().shape();
    weights.push_back(Table<float>::sparse(
        job_, {.width = held.definition.width, .random_range = shape.random_range, .seed = shape.seed}));
    const auto weights_only = [](Key, std::span<float> into, std::span<const float> row) {
      kLeadingColumns(row, into);
    };
    if (job_.is_first_worker()) weights.back().absorb(held.rows, weights_only);
  }
  if (!empty()) synchronize_tables(job_);
  return weights;
}

}  // namespace windlass
