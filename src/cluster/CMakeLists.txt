find_package(MPI 3.1 REQUIRED COMPONENTS C)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
# hwloc has no CMake package, and its pkg-config file asks for those of libraries that only static linking needs.
find_path(HWLOC_INCLUDE_DIR hwloc.h REQUIRED)
find_library(HWLOC_LIBRARY hwloc REQUIRED)

windlass_library(cluster
  SOURCES cluster.cpp doorbell.cpp failure.cpp group.cpp host_peers.cpp idleness.cpp launcher.cpp layout.cpp
          mailboxes.cpp messenger.cpp mpi.cpp pipes.cpp placement.cpp runtime.cpp runtime_errors.cpp shared_failure.cpp
          shared_memory.cpp fabric.cpp hardware.cpp survey.cpp transport_files.cpp watchdog.cpp window.cpp
  PUBLIC windlass_base
  PRIVATE MPI::MPI_C OpenMP::OpenMP_CXX Threads::Threads ${HWLOC_LIBRARY})
target_include_directories(windlass_cluster SYSTEM PRIVATE ${HWLOC_INCLUDE_DIR})
target_compile_definitions(windlass_cluster PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
