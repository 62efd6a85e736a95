#include "library/user_learner.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

#include "base/not_finite.hpp"
#include "checkpoint/publishing.hpp"
#include "cluster/shared_failure.hpp"
#include "library/calls.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kWidestEmbedding = 1 << 16;

/// Names become those of folders.
void check_name(const std::string& name) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
  if (name.empty() || name.find_first_not_of(kLetters) != std::string::npos) {
    refuse("{:?} is no name for a model or a table: use letters, digits, _ and -", name);
  }
}

void check_model(const UserModel& model) {
  check_name(model.name);
  if (!model.gradient) refuse("the model has no gradient function");
  if (model.samples < 1) refuse("the model has {} samples to train on", model.samples);
  if (model.weights < 0 || (model.weights == 0 && model.embeddings.empty())) {
    refuse("the model has {} weights: give it some, or an embedding table", model.weights);
  }
  if (model.validate ? model.validation_samples < 1 : model.validation_samples != 0) {
    refuse("the model has {} validation function, but {} validation samples", model.validate ? "a" : "no",
           model.validation_samples);
  }
  std::set<std::string> names;
  for (const EmbeddingTable& table : model.embeddings) {
    check_name(table.name);
    if (!names.insert(table.name).second) refuse("two embedding tables are named {:?}", table.name);
    if (table.width < 1 || table.width > kWidestEmbedding) {
      refuse("the embedding table {:?} is {} wide, and must be 1 to {}", table.name, table.width, kWidestEmbedding);
    }
  }
}

std::vector<Setting> definition_of(const UserModel& model) {
  std::vector<Setting> settings{{"model", model.name},
                                {"weights", std::to_string(model.weights)},
                                {"training samples", std::to_string(model.samples)}};
  if (model.update) settings.push_back({"update rule", "the model's own"});
  for (const EmbeddingTable& table : model.embeddings) {
    settings.push_back({fmt::format("embedding table {}", &table - model.embeddings.data()),
                        fmt::format("{}, {} wide, starting within {}", table.name, table.width, table.random_range)});
  }
  return settings;
}

RunSettings agreed_settings(const UserModel& model, const OwnRule* own_rule, const TrainingSite& site) {
  const Group& workers = site.cluster.peers();
  RunSettings run;
  fail_together(workers, [&] {
    check_model(model);
    run = choose_run_settings(site.options, {},
                              {.samples = model.samples, .workers = workers.size(), .validates = !!model.validate});
  });
  run.optimizer.own_rule = own_rule;
  RandomKey key = RandomKey{}.fork(model.validation_samples);
  for (const Setting& setting : definition_of(model)) key = key.fork(setting.value);
  workers.agree(key.bits, "the model, or its number of samples,");
  workers.agree(run.fingerprint(), "the run's length, batch, seed or sync mode");
  return run;
}

Metric::Kind kind_of(std::string_view name) {
  return name == "loss" ? Metric::Kind::loss : name == "accuracy" ? Metric::Kind::accuracy : Metric::Kind::other;
}

std::string names_in(const NamedValues& values) { return fmt::format("{}", std::views::keys(values)); }

void require_names(const NamedValues& values, const std::string& names) {
  if (names_in(values) != names) refuse("the validation function gave {}, and elsewhere {}", names_in(values), names);
}

}  // namespace

UserLearner::UserLearner(Job& job, const UserModel& model, const OwnRule* own_rule, const TrainingSite& site)
    : job_(job),
      model_(model),
      time_sheet_(site.time_sheet),
      settings_(agreed_settings(model, own_rule, site)),
      schedule_(Schedule::training(model.samples, {.window_blocks = model.samples}, settings_.sharding, settings_.seed,
                                   settings_.global_batch, {job.index(), job.workers()})),
      embeddings_(job, model.embeddings, settings_) {}

Minibatch UserLearner::minibatch(std::span<float> gradient) {
  const auto look_up = [this](std::size_t table, std::span<const Key> keys) {
    EmbeddingRows rows;
    time_sheet_.time(Activity::waiting, [&] { rows = embeddings_.look_up(table, keys); });
    return rows;
  };
  return {.samples = samples_, .weights = weights(), .gradient = gradient, .look_up = look_up};
}

void UserLearner::compute_gradients() {
  // The first worker may still be saving the rows that this step would change at once.
  if (std::exchange(was_at_rest_, false) && !settings_.sync.lockstep()) job_.barrier();

  time_sheet_.time(Activity::input, [&] {
    const Share share = schedule_.share(next_batch_++);
    samples_.resize(share.count);
    for (std::int64_t i = 0; i < share.count; ++i) samples_[i] = schedule_.sample_at(share.first + i * share.stride);
  });
  const std::int64_t step = exchange_->steps_done();
  if (!samples_.empty()) {
    const auto gradient = exchange_->gradients().first(model_.weights);
    std::ranges::fill(gradient, 0.0F);
    run_users([&] { loss_ = model_.gradient(minibatch(gradient)); },
              [&] { return fmt::format("the gradient function failed at step {}", step + 1); });
    const double mean = 1 / static_cast<double>(settings_.global_batch);
    loss_ *= mean;
    for (float& value : gradient) value *= static_cast<float>(mean);
  }
  time_sheet_.time(Activity::waiting, [&] { embeddings_.push(step, std::ssize(samples_)); });
}

void UserLearner::reconcile() {
  if (embeddings_.empty()) return;
  synchronize_tables(job_);
  was_at_rest_ = true;
}

NamedValues UserLearner::validate_own_part() {
  const Range own = even_part(model_.validation_samples, job_.workers(), job_.index());
  const auto batch = ceil_div<std::int64_t>(settings_.global_batch, job_.workers());
  NamedValues sums;
  for (std::int64_t first = own.begin; first < own.end; first += batch) {
    samples_.resize(std::min(batch, own.end - first));
    std::iota(samples_.begin(), samples_.end(), first);
    NamedValues values;
    run_users([&] { values = model_.validate(minibatch({})); },
              [&] { return fmt::format("the validation function failed after step {}", exchange_->steps_done()); });
    embeddings_.forget();
    if (first > own.begin) require_names(values, names_in(sums));
    for (const auto& [name, value] : values) sums[name] += value;
  }
  return sums;
}

std::optional<Scores> UserLearner::validate(Validation /*validation*/) {
  if (!model_.validate) return std::nullopt;
  const Group& workers = job_.cluster().peers();
  const NamedValues own = validate_own_part();

  // The first worker has samples, and so the names, even if others have none.
  std::string joined;
  for (const auto& [name, value] : own) joined += name + '\0';
  workers.broadcast_resizing(joined, 0, "the names of the validation's values");
  NamedValues named;
  for (std::size_t at = 0; at < joined.size(); at = joined.find('\0', at) + 1) named[&joined[at]] = 0;
  if (job_.index() < model_.validation_samples) require_names(own, names_in(named));

  std::vector<double> sums(named.size());
  std::ranges::copy(std::views::values(own), sums.begin());
  workers.sum(sums, "the validation's values");
  Scores scores{.samples = model_.validation_samples};
  for (const std::string& name : std::views::keys(named)) {
    scores.outputs.push_back({name, kind_of(name), sums[scores.outputs.size()], static_cast<double>(scores.samples)});
    if (scores.outputs.back().kind == Metric::Kind::loss) scores.loss = scores.outputs.back().value();
  }
  return scores;
}

// The dense weights come last, since their marker makes the folder a model.
void UserLearner::write_model(const std::string& location) const {
  embeddings_.save(location);
  Part part;
  std::vector<int> owners;
  if (model_.weights > 0) {
    part.piece(kWeightsName, model_.weights, 0, weights());
    hand_in(part, location, owners.emplace_back(0));
  }
  publish(location, {.files = read_receipts(location, owners)});
}

std::vector<Setting> UserLearner::definition() const { return definition_of(model_); }

}  // namespace windlass
