add_executable(bench_convolutions convolutions.cpp)
target_link_libraries(bench_convolutions PRIVATE windlass_cpu)

find_package(MPI REQUIRED COMPONENTS C)
find_package(OpenMP REQUIRED COMPONENTS CXX)
add_executable(bench_exchange exchange.cpp)
target_link_libraries(bench_exchange PRIVATE windlass_sync MPI::MPI_C OpenMP::OpenMP_CXX)
target_compile_definitions(bench_exchange PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

if(TARGET windlass_test_launch)
  add_executable(bench_on_hosts on_hosts.cpp)
  target_link_libraries(bench_on_hosts PRIVATE windlass_cluster windlass_test_launch)
  add_executable(bench_growth growth.cpp)
  target_link_libraries(bench_growth PRIVATE windlass_sync windlass_test_launch)
endif()

add_executable(bench_parse_text parse_text.cpp)
target_link_libraries(bench_parse_text PRIVATE windlass_text)

add_executable(bench_input input.cpp)
target_link_libraries(bench_input PRIVATE windlass_data)

add_executable(bench_checkpoint checkpoint.cpp)
target_link_libraries(bench_checkpoint PRIVATE windlass_train)

add_executable(bench_clicks clicks.cpp)
target_link_libraries(bench_clicks PRIVATE windlass_base)

add_executable(bench_fetch fetch.cpp)
target_link_libraries(bench_fetch PRIVATE windlass_storage)

add_executable(bench_tables tables.cpp)
target_link_libraries(bench_tables PRIVATE windlass_library windlass_base)
