#pragma once

#include <string>

namespace windlass {

/// The number in an environment variable; 0 if it is not set.
int count_in(const char* name);

/// The name and version of the MPI library that is loaded, on one line. It need not have started.
std::string mpi_library();

/// Whether mpirun, srun or another process manager started us.
bool started_by_launcher();

/// Starts MPI for calls from one thread at a time, with errors returned.
void start_mpi();

}  // namespace windlass
