#pragma once

#include <memory>

#include "cuda/simulated_streams.hpp"

namespace windlass::testing {

cuda::Communicator::Id make_simulated_id();

/// Sums over processes of this host, through shared memory.
std::unique_ptr<cuda::Communicator> join_simulated(const cuda::Communicator::Id& id, int index, int size,
                                                   SimulatedStreams& streams);

}  // namespace windlass::testing
