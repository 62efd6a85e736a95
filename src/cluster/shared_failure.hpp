#pragma once

#include <functional>
#include <optional>

#include "cluster/failure.hpp"
#include "cluster/group.hpp"

namespace windlass {

/// Collective. Runs `work`, which may not use collectives, and gives every member the failure of the first that had
/// one. If they all raise it, it is printed once and without a rank.
std::optional<Failure> shared_failure_of(const Group& group, const std::function<void()>& work);

/// The same, raising it.
void fail_together(const Group& group, const std::function<void()>& work);

}  // namespace windlass
