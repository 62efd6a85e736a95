#include "train/caffe_snapshots.hpp"

#include <algorithm>
#include <filesystem>
#include <limits>

#include "base/not_finite.hpp"
#include "checkpoint/caffe_hdf5.hpp"
#include "checkpoint/checkpoint.hpp"
#include "checkpoint/checksum.hpp"
#include "optim/optimizer.hpp"
#include "storage/storage.hpp"
#include "train/weights.hpp"

namespace windlass {
namespace {

/// As in Caffe, a prefix that is a folder takes the solver's name.
std::string prefix_of(const TrainOptions& options, const Solver& solver) {
  const std::string& prefix = solver.snapshot_prefix;
  if (prefix.empty() || !prefix.ends_with('/')) return prefix;
  return prefix + std::filesystem::path(storage::file_name(options.solver)).stem().string();
}

/// Caffe passes at most one value in a step, and `steps` are done.
std::int32_t values_passed(const RateSchedule& schedule, std::int64_t steps) {
  std::int32_t passed = 0;
  std::int64_t earliest = 0;
  for (const std::int64_t value : schedule.step_values) {
    earliest = std::max(earliest, value);
    if (earliest++ >= steps) break;
    ++passed;
  }
  return passed;
}

/// Scripts expect this run's file under that name, yet what another run left there must not be lost.
void replace(const std::string& location, std::string_view bytes, const std::string& run) {
  if (storage::exists(location)) {
    const std::string old = storage::read_file(location, std::numeric_limits<std::size_t>::max());
    if (old == bytes) return;
    const std::string kept =
        storage::join(run, fmt::format("replaced/{}/{}", checksum_of(old), storage::file_name(location)));
    storage::write_file(kept, old, storage::IfExists::replace);
    warn(fmt::format("{} held another snapshot, which is now {}", storage::public_name(location),
                     storage::public_name(kept)));
  }
  storage::write_file(location, bytes, storage::IfExists::replace);
}

}  // namespace

CaffeSnapshots::CaffeSnapshots(const Model& model, const TrainOptions& options, const Solver& solver,
                               OptimizerSettings optimizer)
    : model_(model),
      optimizer_(std::move(optimizer)),
      prefix_(model.file_name().ends_with(".caffemodel") ? prefix_of(options, solver) : ""),
      as_hdf5_(solver.snapshot_as_hdf5),
      weights_(options.weights) {}

// The table is in the order of Caffe's parameters, and has a shared one once, as Caffe does.
std::vector<Parameter> CaffeSnapshots::learnable() const {
  auto parameters = model_.parameters().all();
  for (const AbsentMean& mean : model_.absent_means()) {
    std::erase_if(parameters, [&](const Parameter& parameter) { return parameter.name == mean.parameter; });
  }
  return parameters;
}

std::vector<std::string> CaffeSnapshots::history_names() const {
  std::vector<std::string> names;
  for (const auto& [name, values] : Optimizer(optimizer_.rule, {}, {}).histories()) names.push_back(name);
  return names;
}

void CaffeSnapshots::write(const SavedState& state, std::string_view caffemodel, const std::string& run) const {
  const std::string stem = fmt::format("{}_iter_{}", prefix_, state.step());
  const std::string_view ending = as_hdf5_ ? ".h5" : "";
  try {
    if (state.step() > std::numeric_limits<std::int32_t>::max()) refuse("Caffe cannot count so far");
    SolverState solver{.iter = static_cast<std::int32_t>(state.step()),
                       .current_step = values_passed(optimizer_.schedule, state.step()),
                       .learned_net = fmt::format("{}.caffemodel{}", stem, ending)};
    for (const std::string& name : history_names()) {
      for (const Parameter& parameter : learnable()) {
        auto& values = solver.history.emplace_back(parameter.shape, std::vector<float>(parameter.count())).values;
        if (parameter.kind == Parameter::Kind::trained) state.read(name, parameter.offset, values);
      }
    }
    replace(solver.learned_net, as_hdf5_ ? as_hdf5(layers_of_caffemodel(caffemodel)) : caffemodel, run);
    replace(fmt::format("{}.solverstate{}", stem, ending), as_hdf5_ ? as_hdf5(solver) : serialize_solverstate(solver),
            run);
  } catch (const std::exception& error) {
    warn(fmt::format("snapshot_prefix has no snapshot of step {}: {}", state.step(), error.what()));
  }
}

ForeignState CaffeSnapshots::read(const std::string& location) const {
  const std::string shown = storage::public_name(location);
  const ParameterTable& table = model_.parameters();
  const auto parameters = learnable();
  const auto names = history_names();
  const SolverState solver = shown.ends_with(".h5")
                                 ? read_hdf5_solverstate(location, 2 * (table.weight_count() + table.buffer_count()))
                                 : read_solverstate(location);
  if (solver.iter < 0) refuse("{}: its iteration is negative", shown);
  if (solver.history.size() != names.size() * parameters.size()) {
    refuse("{}: it has {} blobs of history, but this net and solver type have {}", shown, solver.history.size(),
           names.size() * parameters.size());
  }

  ForeignState state{.step = solver.iter};
  auto blob = solver.history.begin();
  for (const std::string& name : names) {
    auto& history = state.arrays[name];
    history.resize(table.weight_count());
    for (const Parameter& parameter : parameters) {
      const auto& values = (blob++)->values;
      if (std::ssize(values) != parameter.count()) {
        refuse("{}: the history of {} has {} values, but the net needs {}", shown, parameter.name, values.size(),
               parameter.count());
      }
      if (parameter.kind == Parameter::Kind::trained) std::ranges::copy(values, history.begin() + parameter.offset);
    }
  }

  auto files = weights_;
  if (files.empty() && solver.learned_net.empty()) refuse("{}: it names no weights: give them with --weights", shown);
  if (files.empty()) {
    // The name is from the folder that Caffe ran in. The two files are made side by side, and usually move together.
    const std::string name = std::filesystem::path(solver.learned_net).filename();
    const std::string folder = storage::parent(location);
    const std::string beside = folder.empty() ? name : storage::join(folder, name);
    files = {storage::exists(beside) ? beside : solver.learned_net};
  }
  auto& weights = state.arrays[kWeightsName];
  auto& buffers = state.arrays[kBuffersName];
  weights.resize(table.weight_count());
  buffers.resize(table.buffer_count());
  require_weights(model_, files, {.weights = weights, .buffers = buffers});
  for (const auto& [name, values] : state.arrays) {
    if (!all_finite<float>(values)) refuse("{}: the snapshot has values that are not finite, in its {}", shown, name);
  }
  return state;
}

}  // namespace windlass
