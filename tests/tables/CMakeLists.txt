# What the ranks of each launch run.
add_executable(table_scenarios scenarios/main.cpp scenarios/clocks.cpp scenarios/edges.cpp scenarios/random_calls.cpp)
target_include_directories(table_scenarios PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(table_scenarios PRIVATE windlass_library)

add_library(table_launch INTERFACE)
target_link_libraries(table_launch INTERFACE windlass_test_launch)
target_compile_definitions(table_launch INTERFACE RANK_SCENARIOS="$<TARGET_FILE:table_scenarios>")
add_dependencies(table_launch table_scenarios)

windlass_test(table SOURCES store_test.cpp alone_test.cpp LIBRARIES windlass_ps table_launch)
windlass_test(table_ranks SOURCES ranks_test.cpp LIBRARIES table_launch LABEL mpi)
windlass_test(table_hosts SOURCES hosts_test.cpp LIBRARIES table_launch LABEL cluster)
