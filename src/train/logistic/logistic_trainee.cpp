#include <algorithm>

#include "base/fail.hpp"
#include "base/not_finite.hpp"
#include "data/schedule.hpp"
#include "sync/sparse_exchange.hpp"
#include "train/logistic/logistic.hpp"
#include "train/logistic/model_files.hpp"
#include "train/logistic/scoring.hpp"
#include "train/logistic/settings.hpp"

namespace windlass {
namespace {

class LogisticLearner final : public Learner {
 public:
  explicit LogisticLearner(const TrainingSite& site)
      : site_(site),
        text_(site.options.data, site.options.format, site.cluster.host_peers()),
        settings_(choose_logistic_settings(site.options, text_, workers().size())),
        schedule_(Schedule::training(text_.size(), text_.blocking(), settings_.run.sharding, settings_.run.seed,
                                     settings_.run.global_batch, {workers().index(), workers().size()})) {
    if (!site.options.val.empty()) held_out_.emplace(site.options.val, site.options.format, site.cluster.host_peers());
    workers().agree(RandomKey{settings_.run.fingerprint()}.fork(to_string(settings_.rule)).bits, "the run's settings");
    workers().agree(settings_.sample_checksum, "the training data");
  }

  const LogisticSettings& settings() const { return settings_; }

  void connect(SparseExchange& exchange) {
    exchange_ = &exchange;
    if (site_.options.weights.empty() || site_.options.resumed) return;
    if (workers().index() == 0) start_from(exchange.model(), open_model(site_.options.weights.front()));
    exchange.settle();
  }

  void introduce(Progress& progress) const {
    progress.say(fmt::format("model: logistic regression by {}", to_string(settings_.rule)));
    progress.say(fmt::format("training data: {} rows in {}", text_.size(), text_.files().name()));
    if (held_out_)
      progress.say(fmt::format("validation data: {} rows in {}", held_out_->size(), held_out_->files().name()));
  }

  void compute_gradients() override {
    if (!batches_) {
      batches_.emplace([this](std::int64_t step, KeyedBatch& batch) { read(step, batch); }, first_batch_,
                       site_.machine.threads);
    }
    const KeyedBatch* batch = nullptr;
    site_.time_sheet.time(Activity::input, [&] { batch = &batches_->next(); });
    std::vector<float> weights;
    site_.time_sheet.time(Activity::exchange,
                          [&] { weights = exchange_->pull(batch->keys(), [&] { return work_ahead(); }); });
    loss_ =
        batch->differentiate(weights, settings_.rule.scaled, inputs_) / static_cast<double>(settings_.run.global_batch);
    if (!all_finite<float>(weights)) loss_ = std::numeric_limits<double>::quiet_NaN();
    exchange_->offer({batch->keys(), inputs_});
  }

  std::span<const double> take_losses(bool /*all*/) override { return {&loss_, 1}; }

  void reconcile() override { exchange_->settle(); }

  std::optional<Scores> validate(Validation /*validation*/) override {
    if (!held_out_) return std::nullopt;
    const auto weights = [&](std::span<const Key> keys) {
      return exchange_->model().read(keys, exchange_->steps_done());
    };
    return score_rows(*held_out_, weights, workers(), site_.machine.threads);
  }

  std::uint64_t validation_checksum() const override { return held_out_ ? sample_checksum(*held_out_) : 0; }

  std::optional<std::string> serialize() const override { throw std::logic_error("no rank holds the logistic model"); }
  std::string file_name() const override { return kModelFolder; }
  bool writes_own_model() const override { return true; }

  void write_model(const std::string& location) const override {
    save_model(exchange_->model(), exchange_->steps_done(), location);
  }

  std::vector<Setting> definition() const override {
    return {{"net", std::string(kLogisticNet)},
            {"update rule", to_string(settings_.rule)},
            {"training data", fmt::format("{} rows, checksum {:016x}", text_.size(), settings_.sample_checksum)}};
  }

  void restore(const SavedState& /*state*/, std::int64_t next_batch) override { first_batch_ = next_batch; }

 private:
  const Group& workers() const { return site_.cluster.peers(); }

  void read(std::int64_t step, KeyedBatch& batch) const {
    const Share share = schedule_.share(step);
    std::vector<std::int64_t> rows(share.count);
    for (std::int64_t i = 0; i < share.count; ++i) rows[i] = schedule_.sample_at(share.first + i * share.stride);
    batch.read(text_, rows, KeyedBatch::Labels::required);
  }

  bool work_ahead() {
    bool worked = false;
    site_.time_sheet.time(Activity::input, [&] { worked = batches_->work_ahead(); });
    return worked;
  }

  TrainingSite site_;
  SparseText text_;
  std::optional<SparseText> held_out_;
  LogisticSettings settings_;
  Schedule schedule_;
  SparseExchange* exchange_ = nullptr;
  std::vector<float> inputs_;
  double loss_ = 0;
  std::int64_t first_batch_ = 0;
  std::optional<BatchQueue> batches_;
};

class LogisticTrainee final : public Trainee {
 public:
  explicit LogisticTrainee(const TrainingSite& site) : cluster_(site.cluster) {
    check_logistic_options(site.options);
    if (cluster_.self().role == Role::worker) learner_.emplace(site);
  }

  Exchange& connect() override {
    struct {
      SparseRule rule;
      SyncRule sync;
    } rules;
    if (learner_) rules = {learner_->settings().rule, settings().sync};
    const int first_worker = cluster_.layout().count(Role::server);
    cluster_.everyone().broadcast(std::as_writable_bytes(std::span(&rules, 1)), first_worker, "the update rule");
    exchange_.emplace(cluster_, rules.rule, rules.sync);
    if (learner_) learner_->connect(*exchange_);
    return *exchange_;
  }

  Learner& learner() override { return *learner_; }
  const RunSettings& settings() const override { return learner_->settings().run; }
  std::string name() const override { return std::string(kLogisticNet); }
  void introduce(Progress& progress) const override { learner_->introduce(progress); }

 private:
  Cluster& cluster_;
  std::optional<SparseExchange> exchange_;
  std::optional<LogisticLearner> learner_;  // on workers
};

}  // namespace

std::unique_ptr<Trainee> make_logistic_trainee(const TrainingSite& site) {
  return std::make_unique<LogisticTrainee>(site);
}

}  // namespace windlass
