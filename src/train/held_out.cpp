#include "train/held_out.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.hpp"
#include "storage/storage.hpp"
#include "train/run_definition.hpp"

namespace windlass {
namespace {

bool is_there(const NetSource& source) {
  try {
    return source.unreadable.empty() && !storage::glob(source.path).empty();
  } catch (const InputError&) {
    return false;  // such as an hdfs: URL
  }
}

}  // namespace

HeldOut::HeldOut(const TrainOptions& options, const Solver& solver, const Model& model, const DataOption& training,
                 HostGroup& host) {
  const bool asked =
      !options.val.empty() || (options.val_every && (options.val_every->each_epoch || options.val_every->steps > 0));
  if (options.no_val || (!asked && !options.solver.empty() && solver.test_iter == 0)) return;

  std::vector tests{FurtherTest{solver.model.test, solver.test_iter}};
  tests.insert(tests.end(), solver.model.further_tests.begin(), solver.model.further_tests.end());
  for (const auto& [net, test_iter] : tests) {
    const auto name =
        net.stages.empty() ? fmt::format("test{}", nets_.size() + 1) : fmt::to_string(fmt::join(net.stages, "+"));
    nets_.emplace_back(model.with_test_net(net), name, test_iter);
  }
  const auto source_of = [](const TestNet& net) { return net.model->sources(Phase::test).front(); };
  const auto reads_training = [&, path = model.sources(Phase::train).front().path](const TestNet& net) {
    return !path.empty() && source_of(net).path == path;
  };
  if (const auto main = std::ranges::find_if_not(nets_, reads_training); main != nets_.end())
    nets_.splice(nets_.begin(), nets_, main);

  // --val replaces the held-out data, and --data the training data wherever it is read.
  nets_.remove_if([&](TestNet& net) {
    const NetSource source = source_of(net);
    DataOption option = training;
    if (!reads_training(net) || (&net == &nets_.front() && (!options.val.empty() || options.data.empty()))) {
      option.flag = "--val";
      option.locations = options.val;
    }
    if (!asked && (source.path.empty() || (reads_training(net) && options.solver.empty()))) return true;
    if (!asked && !options.data.empty() && option.locations.empty() && !is_there(source)) {
      left_out_ = source.path.starts_with("https:") ? storage::public_name(source.path) : source.path;
      return true;
    }
    net.data = open_and_bind(*net.model, Phase::test, option, host);
    return false;
  });
  if (!left_out_.empty() && !nets_.empty() && reads_training(nets_.front())) nets_.clear();
}

void HeldOut::compile(Backend& backend, const Group& workers, std::optional<std::int64_t> micro_batch) {
  for (TestNet& net : nets_) {
    const std::int64_t batch = std::min(net.data.net_batch, micro_batch.value_or(net.data.net_batch));
    net.evaluator.emplace(*net.model, net.data, backend, batch, workers);
  }
}

std::int64_t HeldOut::TestNet::periodic_samples() const {
  return test_iter > 0 ? std::min(data.samples->size(), test_iter * data.net_batch) : data.samples->size();
}

std::string HeldOut::description() const {
  const auto count = empty() ? "none" : std::to_string(nets_.front().data.samples->size());
  return count + " for validation" + (left_out_.empty() ? "" : " (" + left_out_ + " cannot be read: give --val)");
}

std::uint64_t HeldOut::checksum() const {
  RandomKey key;
  if (empty()) return 0;
  for (const Setting& setting : definition_of(*nets_.front().data.samples)) key = key.fork(setting.value);
  return key.bits;
}

std::uint64_t HeldOut::fingerprint() const {
  RandomKey key;
  for (const TestNet& net : nets_) key = key.fork(net.periodic_samples()).fork(net.data.samples->size());
  return key.bits;
}

std::optional<Scores> HeldOut::evaluate(const Arenas& arenas, Validation validation) {
  std::optional<Scores> scores;
  for (TestNet& net : nets_) {
    if (!scores) {
      scores = net.evaluator->evaluate(
          arenas, validation == Validation::complete ? net.evaluator->size() : net.periodic_samples());
      continue;
    }
    for (Score& score : net.evaluator->evaluate(arenas, net.periodic_samples()).outputs) {
      score.name = net.name + "/" + score.name;
      score.kind = Metric::Kind::other;  // so that nothing takes it for the run's loss or accuracy
      scores->outputs.push_back(std::move(score));
    }
  }
  return scores;
}

}  // namespace windlass
