find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O1>)

add_library(windlass_test_support STATIC support/scratch_folder.cpp)
target_include_directories(windlass_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(windlass_test_support PUBLIC RC_USE_RTTI)
target_link_libraries(windlass_test_support PUBLIC windlass_base GTest::gmock rapidcheck)

# windlass_test(NAME SOURCES file... LIBRARIES target... [LABEL unit|mpi|cluster] [SERVERS stores|slurm])
# declares the program NAME_tests.
# `unit` tests need no MPI and also run under the sanitizers; `cluster` tests need root.
# Tests start in the checkout's root.
function(windlass_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL;SERVERS" "SOURCES;LIBRARIES")
  if(NOT arg_LABEL)
    set(arg_LABEL unit)
  endif()
  # Tests that launch ranks count as several, so that a parallel CTest does not starve them.
  set(processors 4)
  if(arg_LABEL STREQUAL unit)
    set(processors 1)
    add_dependencies(unit_tests ${name}_tests)
  endif()
  if(arg_SERVERS)
    set(fixture FIXTURES_REQUIRED ${arg_SERVERS} RESOURCE_LOCK ${arg_SERVERS})
  endif()
  add_executable(${name}_tests ${arg_SOURCES})
  target_link_libraries(${name}_tests PRIVATE ${arg_LIBRARIES} windlass_test_support GTest::gmock_main)
  gtest_discover_tests(${name}_tests
    DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    PROPERTIES LABELS ${arg_LABEL} PROCESSORS ${processors} TIMEOUT 300 ENVIRONMENT RC_PARAMS=seed=1 ${fixture})
endfunction()
add_custom_target(unit_tests)

# windlass_python_test(SUITE SCRIPT CLASS...) makes a test of each class of a unittest script that runs the program.
find_package(Python3 3.11 COMPONENTS Interpreter)
function(windlass_python_test suite script)
  if(NOT Python3_FOUND)
    message(STATUS "Without Python 3.11, ${script} is not run")
    return()
  endif()
  foreach(class IN LISTS ARGN)
    add_test(NAME ${suite}.${class} COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} -v ${class})
    set_tests_properties(${suite}.${class} PROPERTIES LABELS mpi TIMEOUT 300 SKIP_REGULAR_EXPRESSION "OK \\(skipped"
      ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  endforeach()
endfunction()

foreach(folder base optim graph backend cuda formats onnx data cluster train checkpoints library tables logistic servers
        storage launch report sweep mpich tooling)
  add_subdirectory(${folder})
endforeach()
