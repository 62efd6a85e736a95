#include "formats/solver.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "formats/caffe/net_definition.hpp"

namespace windlass {
namespace {

using caffe::Block;

// In the order of the enums that they name.
constexpr std::array<std::string_view, 6> kRules{"SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"};
constexpr std::array<std::string_view, 6> kLegacyRules{"SGD", "NESTEROV", "ADAGRAD", "RMSPROP", "ADADELTA", "ADAM"};
constexpr std::array<std::string_view, 7> kPolicies{"fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid"};
constexpr std::array<std::string_view, 2> kRegularizations{"L2", "L1"};

template <typename Choice>
Choice choose(const Block& solver, const char* field, std::span<const std::string_view> names) {
  const auto name = solver.text(field);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    solver.refuse_at(field, "{} must be one of {}, not \"{}\"", field, fmt::join(names, ", "), name);
  }
  return static_cast<Choice>(found - names.begin());
}

double not_negative(const Block& solver, const char* field) {
  const auto value = solver.get<double>(field);
  if (value < 0) solver.refuse_at(field, "{} must not be negative", field);
  return value;
}

float fraction(const Block& solver, const char* field) {
  const float value = solver.real(field);
  if (value < 0 || value >= 1) solver.refuse_at(field, "{} must be at least 0 and below 1, not {}", field, value);
  return value;
}

RateSchedule read_schedule(const Block& solver) {
  for (const char* field : {"base_lr", "lr_policy"}) {
    if (!solver.has(field)) solver.refuse_at(field, "{} is missing", field);
  }
  const auto policy = choose<RatePolicy>(solver, "lr_policy", kPolicies);
  const bool uses_gamma = policy != RatePolicy::fixed && policy != RatePolicy::poly && policy != RatePolicy::sigmoid;
  return {.policy = policy,
          .base_rate = not_negative(solver, "base_lr"),
          .gamma = uses_gamma ? not_negative(solver, "gamma") : solver.get<double>("gamma"),
          .power = solver.get<double>("power"),
          .step_size = solver.at_least(policy == RatePolicy::step ? 1 : 0, "stepsize"),
          .step_values = solver.all<std::int64_t>("stepvalue"),
          .total_steps = solver.at_least(0, "max_iter")};
}

OptimizerSettings read_optimizer(const Block& solver) {
  const bool legacy = solver.has("solver_type");
  if (legacy && solver.has("type")) solver.refuse_at("solver_type", "give either type or solver_type");
  OptimizerSettings settings{
      .rule = choose<UpdateRule>(solver, legacy ? "solver_type" : "type", legacy ? kLegacyRules : kRules),
      .schedule = read_schedule(solver),
      .momentum = fraction(solver, "momentum"),
      .momentum2 = fraction(solver, "momentum2"),
      .rms_decay = fraction(solver, "rms_decay"),
      .delta = static_cast<float>(not_negative(solver, "delta")),
      .weight_decay = solver.real("weight_decay"),
      .l1_decay = choose<bool>(solver, "regularization_type", kRegularizations)};
  if (settings.momentum != 0 && (settings.rule == UpdateRule::adagrad || settings.rule == UpdateRule::rmsprop)) {
    solver.refuse_at("momentum", "AdaGrad and RMSProp take no momentum");
  }
  // Caffe clips the sum over iter_size batches; our gradient is their mean.
  if (const float limit = solver.real("clip_gradients"); limit >= 0) {
    settings.clip_norm = limit / static_cast<float>(solver.at_least(1, "iter_size"));
  }
  return settings;
}

void apply_state(NetSpec& net, const Block& state, Phase phase) {
  if (caffe::phase_of(state, phase) != phase) state.refuse_at("phase", "a state cannot name the other phase");
  if (state.has("level")) net.level = static_cast<int>(state.integer("level"));
  net.stages = state.all<std::string>("stage");
}

NetSpec net_in(const Block& solver, std::string_view field, int index = 0) {
  if (field.ends_with("_param")) return {.path = solver.file(), .inside_solver = true};
  return {caffe::locate(solver.get<std::string>(field, index), solver.file())};
}

NetSpec read_training_net(const Block& solver) {
  constexpr std::array<std::string_view, 4> kFields{"net", "net_param", "train_net", "train_net_param"};
  std::optional<NetSpec> net;
  for (const std::string_view field : kFields) {
    if (!solver.has(field)) continue;
    if (net) solver.refuse_at(field, "give only one of {}", fmt::join(kFields, ", "));
    net = net_in(solver, field);
  }
  return net.value_or(NetSpec{});
}

/// There is one for each test_iter, and at least one. Those that the solver does not name are the general net.
std::vector<FurtherTest> read_test_nets(const Block& solver, const NetSpec& general) {
  constexpr int kMaxTestNets = 100;
  std::vector<FurtherTest> tests;
  for (int i = 0; i < solver.count("test_net_param"); ++i)
    tests.emplace_back(net_in(solver, "test_net_param")).net.test_net_param = i;
  for (int i = 0; i < solver.count("test_net"); ++i) tests.push_back({net_in(solver, "test_net", i)});
  const auto batches = solver.all<std::int64_t>("test_iter");
  const std::size_t count = std::max<std::size_t>(batches.size(), 1);
  if (tests.size() > count)
    solver.refuse_at("test_iter", "give test_iter once for each of the {} test nets", tests.size());
  if (count > kMaxTestNets) solver.refuse_at("test_iter", "the solver is past the limit of {} test nets", kMaxTestNets);
  tests.resize(count, {general});

  const auto states = solver.all<Block>("test_state");
  if (!states.empty() && states.size() != count) {
    solver.refuse_at("test_state", "give test_state once for each of the {} test nets, or not at all", count);
  }
  for (std::size_t i = 0; i < states.size(); ++i) apply_state(tests[i].net, states[i], Phase::test);
  for (std::size_t i = 0; i < batches.size(); ++i) {
    if (batches[i] < (count > 1 ? 1 : 0))
      solver.refuse_at("test_iter", "test_iter must be positive, not {}", batches[i]);
    tests[i].test_iter = batches[i];
  }
  return tests;
}

ModelSpec read_nets(const Block& solver) {
  ModelSpec spec{.train = read_training_net(solver)};
  const auto tests = read_test_nets(solver, spec.train);
  spec.test = tests.front().net;
  spec.further_tests.assign(tests.begin() + 1, tests.end());
  apply_state(spec.train, solver.child("train_state"), Phase::train);
  return spec;
}

std::vector<std::string> read_weights(const Block& solver) {
  std::vector<std::string> paths;
  for (const auto& list : solver.all<std::string>("weights")) {
    std::istringstream names(list);
    for (std::string name; std::getline(names >> std::ws, name, ',');) {
      name.erase(name.find_last_not_of(" \t") + 1);
      if (!name.empty()) paths.push_back(caffe::locate(name, solver.file()));
    }
  }
  return paths;
}

}  // namespace

Solver read_solver(const std::string& path) {
  const Block file = Block::read(path, Block::FileKind::solver);
  for (const char* field : {"net_param", "train_net_param", "test_net_param"}) {
    for (const Block& net : file.all<Block>(field)) caffe::check_supported(net);
  }
  file.refuse_unknown_fields();
  Solver solver{.model = read_nets(file),
                .weights = read_weights(file),
                .optimizer = read_optimizer(file),
                .max_iter = file.at_least(0, "max_iter"),
                .iter_size = file.at_least(1, "iter_size"),
                .test_interval = file.at_least(0, "test_interval"),
                .test_iter = file.has("test_iter") ? file.at_least(0, "test_iter") : 0,
                .test_initialization = file.flag("test_initialization"),
                .display = file.at_least(0, "display"),
                .average_loss = file.at_least(1, "average_loss"),
                .snapshot = file.at_least(0, "snapshot"),
                .snapshot_prefix = file.text("snapshot_prefix"),
                .snapshot_after_train = file.given<bool>("snapshot_after_train").value_or(true),
                .snapshot_as_hdf5 = file.has("snapshot_format") && file.text("snapshot_format") == "HDF5"};
  if (const auto seed = file.integer("random_seed"); seed >= 0) solver.random_seed = seed;
  return solver;
}

}  // namespace windlass
