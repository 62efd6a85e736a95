windlass_test(request SOURCES request_test.cpp LIBRARIES windlass_launch windlass_test_launch)

add_library(windlass_test_jobs STATIC jobs.cpp)
target_link_libraries(windlass_test_jobs PUBLIC windlass_test_program)

# A library user's program.
add_executable(own_program own_program.cpp)
target_link_libraries(own_program PRIVATE windlass_library)

windlass_test(submit SOURCES submit_test.cpp LIBRARIES windlass_test_jobs LABEL mpi)
target_compile_definitions(submit_tests PRIVATE OWN_PROGRAM="$<TARGET_FILE:own_program>")
add_dependencies(submit_tests own_program)

windlass_test(slurm SOURCES fabric_test.cpp slurm_test.cpp LIBRARIES windlass_test_jobs windlass_test_servers
  LABEL cluster SERVERS slurm)
