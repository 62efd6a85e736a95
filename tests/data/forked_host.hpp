#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/host_group.hpp"
#include "data/schedule.hpp"

namespace windlass::testing {

/// Runs `work` in one child process for each member of a host group, and returns what each returned.
/// Throws if a member throws, dies or takes over two minutes.
std::vector<std::vector<std::int64_t>> on_forked_host(
    int members, const std::function<std::vector<std::int64_t>(HostGroup&, WorkerPlace)>& work);

}  // namespace windlass::testing
