find_package(ZLIB REQUIRED)

windlass_test(text SOURCES text_test.cpp ../data/forked_host.cpp LIBRARIES windlass_text ZLIB::ZLIB)

# Only compiled here, which keeps it working and linted. docs/library.md says how to run it.
add_library(windlass_fuzz_text OBJECT fuzz_text.cpp)
target_link_libraries(windlass_fuzz_text PRIVATE windlass_text)

find_package(OpenMP REQUIRED COMPONENTS CXX)
add_executable(library_scenarios scenarios/faults.cpp scenarios/guest.cpp scenarios/main.cpp scenarios/training.cpp)
target_link_libraries(library_scenarios PRIVATE windlass::windlass OpenMP::OpenMP_CXX)

add_library(library_launch INTERFACE)
target_link_libraries(library_launch INTERFACE windlass_test_launch)
target_compile_definitions(library_launch INTERFACE
  LIBRARY_SCENARIOS="$<TARGET_FILE:library_scenarios>" EXAMPLES_FOLDER="$<TARGET_FILE_DIR:kmeans>")
add_dependencies(library_launch library_scenarios kmeans logistic_regression matrix_factorization)

windlass_test(library SOURCES examples_test.cpp library_test.cpp LIBRARIES library_launch LABEL mpi)
windlass_test(library_hosts SOURCES hosts_test.cpp LIBRARIES library_launch LABEL cluster)

# Without a compiler cache, `fetch` builds all of Windlass again.
foreach(how install archive fetch)
  add_test(NAME package.${how}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package_test.sh ${how} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(package.${how} PROPERTIES LABELS mpi PROCESSORS 4 TIMEOUT 1800 SKIP_RETURN_CODE 77)
endforeach()
