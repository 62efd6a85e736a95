#pragma once

#include "cluster/layout.hpp"

namespace windlass {

class Mpi;

/// This process, as rank 0 of a job of one.
RankInfo local_placement();

/// Collective. Every rank's host and cores, with all as workers.
JobLayout gather_layout(Mpi& mpi, const RankInfo& local);

}  // namespace windlass
