#pragma once

namespace windlass {

/// Whether mpirun, srun or another process manager started us.
bool started_by_launcher();

/// Starts MPI for calls from one thread at a time, with errors returned.
void start_mpi();

}  // namespace windlass
