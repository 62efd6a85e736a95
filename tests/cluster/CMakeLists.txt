# Runs programs, on ranks and hosts too. Other test folders link it as well.
find_package(MPI REQUIRED COMPONENTS C)
add_library(windlass_test_launch STATIC ../support/process.cpp ../support/hosts.cpp)
target_compile_definitions(windlass_test_launch PRIVATE WINDLASS_MPIEXEC="${MPIEXEC_EXECUTABLE}")
target_link_libraries(windlass_test_launch PUBLIC windlass_test_support)
