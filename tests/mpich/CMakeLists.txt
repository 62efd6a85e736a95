# The tests of RMA and of training's equivalences once more, with programs that are built against MPICH.
find_package(MPI REQUIRED COMPONENTS C)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/programs)

add_test(NAME Mpich.build COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build ${PROJECT_BINARY_DIR} ${folder} rank_scenarios windlass)
set_tests_properties(Mpich.build PROPERTIES LABELS cluster FIXTURES_SETUP mpich PROCESSORS 4 TIMEOUT 900)

# With two cliques, MPICH treats the ranks as two hosts, and windows cross its network module.
function(mpich_test name program filter)
  foreach(hosts 1 2)
    add_test(NAME Mpich.${name}.hosts_${hosts} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${folder} ${MPIEXEC_EXECUTABLE} $<TARGET_FILE:${program}> --gtest_filter=${filter})
    set_tests_properties(Mpich.${name}.hosts_${hosts} PROPERTIES
      LABELS cluster FIXTURES_REQUIRED mpich PROCESSORS 4 TIMEOUT 600 SKIP_RETURN_CODE 77
      FAIL_REGULAR_EXPRESSION "Running 0 tests" ENVIRONMENT MPIR_CVAR_NUM_CLIQUES=${hosts})
  endforeach()
endfunction()
# MPICH spins while it makes a window, which takes minutes where many ranks share a core.
mpich_test(rma ranks_tests "Exchange.MatchesTheModelOnTwoRanks")
mpich_test(training program_tests "*AnyLayout*ThreeWorkers_cpu:*AnyLayout*OneServerTwoWorkers_cpu")

add_test(NAME Mpich.run_takes_a_sites_mpi COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/site_test.sh)
set_tests_properties(Mpich.run_takes_a_sites_mpi PROPERTIES LABELS cluster TIMEOUT 900 SKIP_RETURN_CODE 77)
