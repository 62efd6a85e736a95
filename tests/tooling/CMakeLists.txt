# Every function named test_* in a script is one test.
foreach(suite environment run lint layers)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${suite}_test.sh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} cases REGEX "^test_[a-z0-9_]+\\(\\)")
  list(TRANSFORM cases REPLACE "^test_([a-z0-9_]+).*" "\\1")
  foreach(case IN LISTS cases)
    add_test(NAME Tooling.${suite}.${case} COMMAND bash ${script} test_${case})
    set_tests_properties(Tooling.${suite}.${case} PROPERTIES LABELS unit TIMEOUT 300 SKIP_RETURN_CODE 77)
  endforeach()
endforeach()

find_package(Python3 3.11 COMPONENTS Interpreter)
function(bench_test case label)
  add_test(NAME Tooling.bench.${case} COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/bench_test.py -v ${case})
  set_tests_properties(Tooling.bench.${case} PROPERTIES
    LABELS ${label} TIMEOUT 300 SKIP_REGULAR_EXPRESSION "OK \\(skipped"
    ENVIRONMENT_MODIFICATION
    "PYTHONPATH=set:${PROJECT_SOURCE_DIR}/bench;PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
endfunction()
if(Python3_FOUND)
  bench_test(Figures unit)
  bench_test(WindlassRuns mpi)
  bench_test(PyTorchRuns mpi)
else()
  message(STATUS "Without Python 3.11, the benchmark's scripts are not tested")
endif()
