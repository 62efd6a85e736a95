#include "train/weights.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.hpp"

namespace windlass {

std::vector<std::string> load_weight_files(const Model& model, const std::vector<std::string>& files,
                                           const Arenas& arenas) {
  std::vector<std::string> missing;
  for (const std::string& file : files) {
    const LoadedWeights result = model.load_weights(file, arenas);
    if (&file == &files.front()) missing = result.not_in_file;
    std::erase_if(missing, [&](const std::string& layer) { return std::ranges::count(result.loaded, layer) > 0; });
  }
  return missing;
}

void require_weights(const Model& model, const std::vector<std::string>& files, const Arenas& arenas) {
  const auto missing = load_weight_files(model, files, arenas);
  for (const AbsentMean& mean : model.absent_means()) {
    if (std::ranges::count(missing, mean.layer) == 0) continue;
    refuse("{}: there is no mean file {}, and the weights hold no mean", mean.place, mean.path);
  }
  if (!missing.empty()) {
    refuse("{}: no weights for these layers of the net: {}", fmt::join(files, ", "), fmt::join(missing, ", "));
  }
}

}  // namespace windlass
