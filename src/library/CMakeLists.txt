find_package(MPI 3.1 REQUIRED COMPONENTS C)
find_package(OpenMP REQUIRED COMPONENTS CXX)

windlass_library(library SOURCES job.cpp table.cpp PUBLIC windlass_train MPI::MPI_C PRIVATE OpenMP::OpenMP_CXX)
target_compile_definitions(windlass_library PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
