#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "toy_model.hpp"

namespace scenarios {
namespace {

using windlass::Job;
using windlass::SyncMode;
using windlass::TrainingOptions;
using windlass::UpdateRule;

constexpr std::int64_t kSteps = 12;
constexpr std::int64_t kBatch = 11;
constexpr double kRate = 0.05;
constexpr float kDecay = 0.01F;

/// Returns what to subtract from a weight, given its gradient, its two histories and the step.
using Rule = double (*)(double, std::array<double, 2>&, std::int64_t);

double with_momentum(double gradient, std::array<double, 2>& history, std::int64_t) {
  return history[0] = 0.9 * history[0] + kRate * gradient;
}

double adagrad(double gradient, std::array<double, 2>& history, std::int64_t) {
  return kRate * gradient / std::sqrt(history[0] += gradient * gradient);
}

/// One that needs both histories and the step, and that Windlass does not have.
double last_three(double gradient, std::array<double, 2>& history, std::int64_t step) {
  const double sum = gradient + history[0] + std::exchange(history[1], history[0]);
  history[0] = gradient;
  return kRate * sum / (1 + 0.1 * static_cast<double>(step));
}

void update_by_last_three(const windlass::WeightUpdate& update) {
  require(update.learning_rate == static_cast<float>(kRate), "an update is given the rate");
  require(update.table ? std::has_single_bit(update.first) : update.first + update.weights.size() <= 2,
          "an update is told its place");
  for (std::size_t i = 0; i < update.weights.size(); ++i) {
    std::array<double, 2> history{update.history[i], update.second_history[i]};
    update.weights[i] -= static_cast<float>(last_three(update.gradient[i], history, update.step));
    update.history[i] = static_cast<float>(history[0]);
    update.second_history[i] = static_cast<float>(history[1]);
  }
}

struct Reference {
  std::vector<float> weights;
  double loss = 0;
};

/// The toy model in file order, in one process and in double. The pair of key 0 is the shared one.
Reference train_plainly(Rule rule, std::int64_t batch) {
  using Pair = std::array<double, 2>;
  std::map<windlass::Key, Pair> weights{{0, {0, 0.5}}};
  std::map<windlass::Key, std::array<Pair, 2>> histories;
  const auto error_of = [&](std::int64_t sample) {
    return toy::error_of(sample, weights[0], weights[toy::key_of(sample)]);
  };
  for (std::int64_t step = 0; step < kSteps; ++step) {
    std::map<windlass::Key, Pair> gradients;
    for (std::int64_t position = step * batch; position < (step + 1) * batch; ++position) {
      const std::int64_t sample = position % toy::kSamples;
      for (const windlass::Key key : {windlass::Key{0}, toy::key_of(sample)}) {
        for (const int i : {0, 1})
          gradients[key][i] += error_of(sample) * toy::input_of(sample)[i] / static_cast<double>(batch);
      }
    }
    for (const auto& [key, gradient] : gradients) {
      for (const int i : {0, 1})
        weights[key][i] -= rule(gradient[i] + kDecay * weights[key][i], histories[key][i], step);
    }
  }
  Reference reference;
  for (const auto& [key, pair] : weights) reference.weights.insert(reference.weights.end(), pair.begin(), pair.end());
  for (std::int64_t i = 0; i < toy::kHeldOut; ++i)
    reference.loss += std::pow(error_of(toy::kSamples + i), 2) / 2 / toy::kHeldOut;
  return reference;
}

/// Every call names another folder, and the same on every rank of a job.
std::string new_folder(const Job& job, const std::string& parent) {
  static std::map<std::pair<int, int>, int> counts;
  const int count = ++counts[{job.servers(), job.workers()}];
  return parent + "/run-" + std::to_string(job.servers()) + "-" + std::to_string(job.workers()) + "-" +
         std::to_string(count);
}

TrainingOptions usual_options(const std::string& out) {
  return {.out = out, .iters = kSteps, .global_batch = kBatch, .lr = kRate, .weight_decay = kDecay, .quiet = true};
}

void check_against_reference(Job& job, const std::string& out, Rule rule, std::int64_t batch) {
  windlass::UserModel model = job.is_worker() ? toy::model() : windlass::UserModel{};
  TrainingOptions options = usual_options(out);
  options.sharding = windlass::Sharding::round_robin;
  options.global_batch = batch;
  if (rule == adagrad) options.optimizer = UpdateRule::adagrad;
  if (rule == last_three) model.update = update_by_last_three;
  const auto result = train(job, model, options);
  require(result.folder == out && !result.stopped, "every rank knows the folder");
  if (!job.is_worker()) return;

  const Reference reference = train_plainly(rule, batch);
  require(result.steps == kSteps && toy::are_close(toy::all_weights(result), reference.weights),
          out + " is as the reference");
  require(std::abs(result.validation.at("loss") - reference.loss) < 1e-5, "the validation loss is the reference's");
  require(result.validation.at("number") == (toy::kHeldOut - 1) / 2.0, "validation takes each sample once");

  auto saved = windlass::Table<float>::sparse(job, {.width = 2});
  if (job.is_first_worker()) saved.load(out + "/model/groups");
  synchronize_tables(job);
  require(saved.entries().values == result.embeddings[0].entries().values, "the saved table is the result");
  require(windlass::read_weights(out + "/model") == result.weights, "the saved weights are the result");
}

void check_sharding(Job& job, const std::string& out) {
  std::set<std::int64_t> seen;
  const auto note = [&](const windlass::Minibatch& batch) {
    seen.insert(batch.samples.begin(), batch.samples.end());
    return 1.0;
  };
  train(job, {.samples = 40, .weights = 3, .gradient = note},
        {.out = out, .epochs = 2, .batch = 5, .sharding = windlass::Sharding::contiguous, .keep = 0, .quiet = true});
  const int part = 40 / job.workers();
  require(!job.is_worker() || (std::ssize(seen) == part && *seen.begin() == job.index() * part &&
                               *seen.rbegin() == (job.index() + 1) * part - 1),
          "a worker keeps to its stretch");
}

/// Half the squared distance of each row from 1, with no dense weights.
void check_random_rows_alone(Job& job, const std::string& out) {
  const auto gradient = [](const windlass::Minibatch& batch) {
    const auto rows = batch.look_up(1, std::vector<windlass::Key>(batch.samples.size(), 5));
    for (std::size_t i = 0; i < batch.samples.size(); ++i) rows.gradients[i][0] += rows.weights[i][0] - 1;
    return 0.0;
  };
  const windlass::UserModel model{.samples = 8, .embeddings = {{"a", 1, 0.1}, {"b", 1, 0.1}}, .gradient = gradient};
  const auto start = train(job, model, {.out = out + "-start", .iters = 0, .quiet = true});
  const auto end = train(job, model, {.out = out, .iters = 1, .lr = 0.5, .quiet = true});
  if (!job.is_worker()) return;
  const float first = start.embeddings[1].pull_row(5)[0];
  require(first != 0 && first != start.embeddings[0].pull_row(5)[0], "each table starts at random");
  require(std::abs(end.embeddings[1].pull_row(5)[0] - (first + 1) / 2) < 1e-6, "a row's history starts at zero");
  require(end.embeddings[1].stored_rows() == 1 && end.weights.empty(), "only what was looked up is stored");
}

std::vector<float> weights_after(Job& job, const windlass::UserModel& model, const TrainingOptions& options) {
  const auto result = train(job, model, options);
  require(!result.stopped, "the run ends");
  return job.is_worker() ? toy::all_weights(result) : std::vector<float>{};
}

}  // namespace

void check_training(const std::string& folder) {
  for (const auto& [ranks, servers] : {std::pair{1, 0}, {4, 0}, {4, 2}}) {
    run_on_first(ranks, servers, [&](Job& job) {
      for (const Rule rule : {with_momentum, adagrad, last_three})
        check_against_reference(job, new_folder(job, folder), rule, kBatch);
      check_against_reference(job, new_folder(job, folder), with_momentum, 1);  // leaves workers without samples
      check_sharding(job, new_folder(job, folder));
      check_random_rows_alone(job, new_folder(job, folder));
    });
  }
}

void check_resuming(const std::string& folder) {
  windlass::UserModel model = toy::model();
  model.update = update_by_last_three;
  std::vector<float> straight;
  run_on_first(3, 1, [&](Job& job) {
    straight = weights_after(job, model, usual_options(folder + "/straight"));
    require(weights_after(job, model, usual_options(folder + "/straight")) == straight, "a finished run is recalled");

    TrainingOptions options = usual_options(folder + "/stopped");
    options.checkpoint_every = 5;
    windlass::UserModel signalled = model;
    signalled.gradient = [&, steps = 0](const windlass::Minibatch& batch) mutable {
      if (++steps == 3 && job.index() == 1) std::raise(SIGUSR1);
      return model.gradient(batch);
    };
    require(train(job, signalled, options).stopped, "a signal stops the run on every rank");
    require(weights_after(job, model, options) == straight, "a stopped run goes on to the same bits");

    options = usual_options(folder + "/moved");
    options.iters = 7;
    train(job, model, options);
  });
  run_on_first(4, 0, [&](Job& job) {
    std::int64_t samples = 0;
    windlass::UserModel counted = model;
    counted.gradient = [&](const windlass::Minibatch& batch) {
      return samples += std::ssize(batch.samples), model.gradient(batch);
    };
    const auto moved = weights_after(job, counted, usual_options(folder + "/moved"));
    require(straight.empty() || toy::are_close(moved, straight), "a run is extended on another layout");
    auto all = static_cast<double>(samples);
    job.sum({&all, 1});
    require(all == (kSteps - 7) * kBatch, "no step is taken twice");
  });
}

void check_modes(const std::string& folder) {
  const auto learns = [&](Job& job, TrainingOptions options, bool by_own_rule = false) {
    windlass::UserModel model = toy::model();
    if (by_own_rule) {
      model.update = [](const windlass::WeightUpdate& update) {
        for (std::size_t i = 0; i < update.weights.size(); ++i)
          update.weights[i] -= update.learning_rate * update.gradient[i];
      };
    } else {
      options.momentum = 0;
    }
    options.out = new_folder(job, folder);
    options.batch = 4;
    options.lr = 0.25;
    options.val_every = 50;
    options.checkpoint_every = 40;
    options.quiet = true;
    options.iters = 70;
    train(job, model, options);
    options.iters = 120;
    const auto result = train(job, model, options);
    // The shared weights alone cannot get below 0.08.
    if (job.is_worker()) {
      require(result.validation.at("loss") < 0.02,
              options.out + " has a loss of " + std::to_string(result.validation.at("loss")));
    }
  };
  run_on_first(4, 1, [&](Job& job) {
    learns(job, {.sync = SyncMode::ssp, .staleness = 2});
    learns(job, {.sync = SyncMode::asp}, true);
    learns(job, {.backup_workers = 1}, true);
    learns(job, {.push_every = TrainingOptions::kEpoch});
  });
  run_on_first(3, 0, [&](Job& job) { learns(job, {.push_every = 3, .average = true}, true); });
}

}  // namespace scenarios
