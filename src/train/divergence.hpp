#pragma once

#include <functional>

#include "cluster/cluster.hpp"
#include "train/learner.hpp"

namespace windlass {

/// Collective over all ranks; servers have no learner. Runs `training`, and turns a NotFinite into the error that
/// users see, with the layer's name. Any owner of weights may be the one to find it, so all learn the names first.
void explain_divergence(const Cluster& cluster, const Learner* learner, const std::function<void()>& training);

}  // namespace windlass
