#pragma once

#include <memory>

#include "base/host_group.hpp"
#include "cluster/group.hpp"

namespace windlass {

/// `group` lies within one host.
std::unique_ptr<HostGroup> host_group_of(Group group);

}  // namespace windlass
