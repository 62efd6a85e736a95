#include "train/weights.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.hpp"
#include "checkpoint/run_state.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

/// A run that goes on may remove a checkpoint between our finding and reading it.
LoadedWeights load_newest(const Model& model, const std::string& location, const Arenas& arenas) {
  for (;;) {
    const std::string file = find_weights(location, model.file_name());
    try {
      return model.load_weights(file, arenas);
    } catch (const InputError&) {
      if (file == location || storage::exists(file)) throw;
    }
  }
}

}  // namespace

LoadedWeights load_weight_files(const Model& model, const std::vector<std::string>& files, const Arenas& arenas) {
  model.load_own_weights(arenas);
  LoadedWeights all;
  for (const std::string& file : files) {
    const LoadedWeights one = load_newest(model, file, arenas);
    if (&file == &files.front()) all.not_in_file = one.not_in_file;
    for (const std::string& layer : one.loaded) {
      std::erase(all.not_in_file, layer);
      if (std::ranges::count(all.loaded, layer) == 0) all.loaded.push_back(layer);
    }
    all.not_in_net.insert(all.not_in_net.end(), one.not_in_net.begin(), one.not_in_net.end());
  }
  return all;
}

void require_weights(const Model& model, const std::vector<std::string>& files, const Arenas& arenas) {
  const auto missing = load_weight_files(model, files, arenas).not_in_file;
  for (const AbsentMean& mean : model.absent_means()) {
    if (std::ranges::count(missing, mean.layer) == 0) continue;
    refuse("{}: there is no mean file {}, and the weights hold no mean", mean.place, mean.path);
  }
  if (!missing.empty()) {
    refuse("{}: no weights for these layers of the net: {}", fmt::join(files, ", "), fmt::join(missing, ", "));
  }
}

}  // namespace windlass
