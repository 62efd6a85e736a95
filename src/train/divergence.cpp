#include "train/divergence.hpp"

#include <algorithm>

#include "base/not_finite.hpp"
#include "train/machine.hpp"

namespace windlass {

void explain_divergence(const Cluster& cluster, const Learner* learner, const std::function<void()>& training) {
  struct Layer {
    std::int64_t first_weight;
    Range name;
  };
  std::vector<Layer> layers;
  std::string names;
  if (is_first_worker(cluster)) {
    for (const auto& [first_weight, name] : learner->layers_by_weight()) {
      layers.push_back({first_weight, {std::ssize(names), std::ssize(names) + std::ssize(name)}});
      names += name;
    }
  }
  const int first_worker = cluster.layout().count(Role::server);
  cluster.everyone().broadcast_resizing(layers, first_worker, "the layers' names");
  cluster.everyone().broadcast_resizing(names, first_worker, "the layers' names");

  try {
    training();
  } catch (const NotFinite& fault) {
    std::string finding = fault.what();
    const auto after = std::ranges::upper_bound(layers, fault.weight.value_or(-1), {}, &Layer::first_weight);
    if (after != layers.begin()) {
      const Range name = std::prev(after)->name;
      finding += fmt::format(", first in layer '{}'", names.substr(name.begin, name.size()));
    }
    throw std::runtime_error(finding + ": lower the learning rate, or check the data for NaN and infinity");
  }
}

}  // namespace windlass
