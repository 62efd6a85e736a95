#pragma once

#include <optional>
#include <string>

#include "sweep/cost_model.hpp"

namespace windlass::sweep {

struct Forecast {
  Arrangement arrangement;
  Prediction step;
  double efficiency = 0;  // against one worker alone, with the same share or, in strong scaling, the whole batch

  double samples_per_second() const { return arrangement.batch * arrangement.workers / step.seconds(); }

  /// The largest cause of time beyond the gradients, or "computation" if none is worth naming.
  std::string bottleneck() const;
};

Forecast forecast(const Costs& costs, const Network& network, const Arrangement& arrangement);

/// The mode and servers for these workers that give one rank's result at the least cost in nodes.
Forecast recommend(const Costs& costs, const Network& network, const Arrangement& arrangement);

/// Where the recommended mode is inefficient: one that changes the result and does far better, if there is one.
std::optional<Forecast> inexact_alternative(const Costs& costs, const Network& network, const Forecast& exact);

}  // namespace windlass::sweep
