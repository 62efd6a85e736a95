find_package(CLI11 REQUIRED)

add_executable(windlass convert.cpp estimate.cpp inspect.cpp launch.cpp library_defaults.cpp main.cpp mapped_file_faults.cpp
  report.cpp sweep.cpp test.cpp train.cpp)
target_link_libraries(windlass PRIVATE windlass_launch windlass_sweep windlass_train CLI11::CLI11)
target_compile_definitions(windlass PRIVATE WINDLASS_VERSION="${PROJECT_VERSION}")
if(TARGET windlass_cuda_module)
  add_dependencies(windlass windlass_cuda_module)
endif()

# These files only parse arguments, and CLI11 is slow to optimise.
target_compile_options(windlass PRIVATE -Og)
