#include "library/exchange_with_tables.hpp"

#include <fmt/format.h>

#include "ps/tables/saved_shards.hpp"

namespace windlass {
namespace {

class ExchangeWithTables final : public Exchange {
 public:
  ExchangeWithTables(std::unique_ptr<Exchange> dense, TableService& service, std::vector<std::uint64_t> tables)
      : dense_(std::move(dense)), service_(service), tables_(std::move(tables)) {
    service.count_traffic(earlier_traffic_);
  }

  std::span<float> weights() override { return dense_->weights(); }
  std::span<float> gradients() override { return dense_->gradients(); }
  void gradients_finished(std::int64_t from) override { dense_->gradients_finished(from); }
  void rest_at(std::int64_t step) override { dense_->rest_at(step); }
  bool can_rest_early() const override { return dense_->can_rest_early(); }
  void rest_early() override { dense_->rest_early(); }
  bool is_resting() const override { return dense_->is_resting(); }
  void observe(const PhaseTimer::Observer& observer) override { dense_->observe(observer); }

  void halt() override {
    service_.release();
    dense_->halt();
    service_.halt();
  }

  void save(StateWriter& state) override {
    dense_->save(state);
    for_each_shard([&](const WholeShard& shard, const std::string& name) { save_shard(shard, name, state); });
  }

  void finish() override {
    service_.release();
    dense_->finish();
  }

  std::map<std::string, double> seconds() const override {
    auto seconds = dense_->seconds();
    seconds["update"] += service_.serving_seconds() - earlier_seconds_;
    return seconds;
  }

  ExchangeStatistics statistics() const override {
    ExchangeStatistics counts = dense_->statistics();
    service_.count_traffic(counts);
    counts.bytes_sent -= earlier_traffic_.bytes_sent;
    counts.messages_sent -= earlier_traffic_.messages_sent;
    counts.bytes_shared -= earlier_traffic_.bytes_shared;
    return counts;
  }

 private:
  std::int64_t end_step() override {
    dense_->finish_step();
    return dense_->steps_done();
  }

  void read_state(const SavedState& state) override {
    dense_->restore(state);
    for_each_shard([&](const WholeShard& shard, const std::string& name) { restore_shard(shard, name, state); });
  }

  template <typename Visit>
  void for_each_shard(const Visit& visit) {
    for (std::size_t i = 0; i < tables_.size(); ++i) {
      service_.on_own_shard(tables_[i], [&](const WholeShard& shard) { visit(shard, fmt::format("embedding_{}", i)); });
    }
  }

  std::unique_ptr<Exchange> dense_;
  TableService& service_;
  std::vector<std::uint64_t> tables_;
  ExchangeStatistics earlier_traffic_;  // the service outlives a run
  double earlier_seconds_ = service_.serving_seconds();
};

}  // namespace

std::unique_ptr<Exchange> with_tables(std::unique_ptr<Exchange> dense, TableService& service,
                                      std::vector<std::uint64_t> tables) {
  if (tables.empty()) return dense;
  return std::make_unique<ExchangeWithTables>(std::move(dense), service, std::move(tables));
}

}  // namespace windlass
