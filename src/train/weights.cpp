#include "train/weights.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.hpp"
#include "checkpoint/run_state.hpp"

namespace windlass {

LoadedWeights load_weight_files(const Model& model, const std::vector<std::string>& files, const Arenas& arenas) {
  LoadedWeights all;
  for (const std::string& file : files) {
    const LoadedWeights one = model.load_weights(find_weights(file, model.file_name()), arenas);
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
