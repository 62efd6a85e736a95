#include "train/logistic/model_files.hpp"

#include "base/fail.hpp"
#include "ps/tables/calls.hpp"
#include "ps/tables/saved_shards.hpp"
#include "storage/storage.hpp"
#include "sync/sparse_exchange.hpp"
#include "train/table_files.hpp"

namespace windlass {
namespace {

/// Turns a rule's rows into their weights.
struct Weighing {
  SparseRule rule;
  std::int64_t steps_done = 0;

  /// A visitor of rows that shows `visit` the weights that are not zero.
  RowVisitor before(const RowVisitor& visit) const {
    return [*this, visit](std::span<const Key> keys, std::span<const std::byte> rows) {
      std::vector<Key> kept(keys.size());
      std::vector<float> weights(keys.size());
      std::size_t count = 0;
      const auto* row = reinterpret_cast<const float*>(rows.data());
      for (const Key key : keys) {
        kept[count] = key;
        weights[count] = rule.weight(key, std::exchange(row, row + rule.width()), steps_done);
        count += weights[count] != 0 ? 1 : 0;
      }
      visit(std::span(kept).first(count), std::as_bytes(std::span(weights).first(count)));
    };
  }
};

std::string write_weights(const WholeShard& shard) {
  const auto* arguments = reinterpret_cast<const std::byte*>(shard.arguments.data());
  const auto weighing = detail::take<Weighing>(arguments);
  const auto walk = [&](const RowVisitor& visit) { walk_of(shard)(weighing.before(visit)); };
  std::int64_t count = 0;
  walk([&](auto keys, auto /*weights*/) { count += std::ssize(keys); });
  hand_in_rows(shard, shard.arguments.substr(sizeof(Weighing)), {}, count, walk);
  return {};
}

std::string read_first_weights(const WholeShard& shard) {
  const auto* arguments = reinterpret_cast<const std::byte*>(shard.arguments.data());
  const auto rule = detail::take<SparseRule>(arguments);
  read_weights(Checkpoint(std::string(shard.arguments.substr(sizeof(rule)))), [&](auto keys, auto weights) {
    std::vector<float> rows(keys.size() * rule.width());
    for (std::size_t i = 0; i < keys.size(); ++i)
      rule.start(&rows[i * rule.width()], reinterpret_cast<const float*>(weights.data())[i]);
    keep_own_rows(shard, keys, std::as_bytes(std::span(rows)));
  });
  return {};
}

bool is_logistic(const Checkpoint& saved) {
  return saved.has(kSparseRowsName) || (saved.has(kSavedTableName) && saved.row_type(kSavedTableName) == RowType{});
}

}  // namespace

void save_model(const SparseWeights& model, std::int64_t steps_done, const std::string& folder) {
  const Weighing weighing{model.rule(), steps_done};
  save_table_by(model.rows().handle(), folder, detail::Enrolled<write_weights>::kNumber,
                {reinterpret_cast<const char*>(&weighing), sizeof(weighing)});
}

bool holds_logistic_model(const std::string& location) {
  if (!storage::is_folder(location)) return false;
  if (is_checkpoint(storage::join(location, kModelFolder))) return true;
  if (!is_checkpoint(location) && published_steps(location).empty()) return false;
  return is_logistic(Checkpoint::open(location, [](const Checkpoint&) {}));
}

Checkpoint open_model(const std::string& location) {
  if (!holds_logistic_model(location)) {
    refuse("{}: is no logistic model, nor a checkpoint or a run's folder that has one", storage::public_name(location));
  }
  const std::string final_model = storage::join(location, kModelFolder);
  return Checkpoint::open(is_checkpoint(final_model) ? final_model : location);
}

void start_from(const SparseWeights& model, const Checkpoint& weights) {
  const std::string rule(reinterpret_cast<const char*>(&model.rule()), sizeof(SparseRule));
  run_on_shards(model.rows().handle(), detail::Enrolled<read_first_weights>::kNumber, rule + weights.folder(), true);
}

void read_weights(const Checkpoint& model, const RowVisitor& visit) {
  if (model.has(kSavedTableName)) {
    model.read_rows(kSavedTableName, {}, visit);
    return;
  }
  const Weighing weighing{read_sparse_rule(model), model.step()};
  model.read_rows(kSparseRowsName, {.width = weighing.rule.width()}, weighing.before(visit));
}

}  // namespace windlass
