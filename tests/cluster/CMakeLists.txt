# Runs programs, on ranks and hosts too. Other test folders link it as well.
find_package(MPI REQUIRED COMPONENTS C)
add_library(windlass_test_launch STATIC ../support/process.cpp ../support/hosts.cpp)
target_compile_definitions(windlass_test_launch PRIVATE WINDLASS_MPIEXEC="${MPIEXEC_EXECUTABLE}")
target_link_libraries(windlass_test_launch PUBLIC windlass_test_support)

# What the ranks of each launch run.
add_executable(rank_scenarios scenarios/main.cpp scenarios/collectives.cpp scenarios/extremes.cpp
  scenarios/faults.cpp scenarios/modes.cpp scenarios/rule_model.cpp scenarios/training.cpp)
target_include_directories(rank_scenarios PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(rank_scenarios PRIVATE windlass_sync)

add_library(scenario_launch INTERFACE)
target_link_libraries(scenario_launch INTERFACE windlass_test_launch)
target_compile_definitions(scenario_launch INTERFACE RANK_SCENARIOS="$<TARGET_FILE:rank_scenarios>")
add_dependencies(scenario_launch rank_scenarios)

windlass_test(layout SOURCES layout_test.cpp process_test.cpp sync_rule_test.cpp
              LIBRARIES windlass_sync windlass_test_launch)
windlass_test(ranks SOURCES ranks_test.cpp LIBRARIES scenario_launch LABEL mpi)
windlass_test(hosts SOURCES hosts_test.cpp LIBRARIES scenario_launch LABEL cluster)
