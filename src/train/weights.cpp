#include "train/weights.hpp"

#include <algorithm>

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

}  // namespace windlass
