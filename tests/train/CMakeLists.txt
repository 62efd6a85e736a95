find_package(HDF5 REQUIRED COMPONENTS C)
find_package(nlohmann_json REQUIRED)

windlass_test(train SOURCES progress_test.cpp run_settings_test.cpp LIBRARIES windlass_train)

add_library(windlass_test_program STATIC program.cpp samples.cpp)
target_link_libraries(windlass_test_program
  PUBLIC windlass_test_launch nlohmann_json::nlohmann_json PRIVATE windlass_formats HDF5::HDF5)
target_compile_definitions(windlass_test_program PRIVATE WINDLASS_PROGRAM="$<TARGET_FILE:windlass>"
  WINDLASS_SIMULATED_MODULE="$<TARGET_FILE:windlass_simulated_module>")
add_dependencies(windlass_test_program windlass windlass_simulated_module)

add_library(windlass_allocation_counter MODULE allocation_counter.cpp)

windlass_test(program
  SOURCES bad_input_test.cpp batch_norm_test.cpp devices_test.cpp layouts_test.cpp modes_test.cpp output_test.cpp
    samples_test.cpp statistics_test.cpp validation_test.cpp
  LIBRARIES windlass_test_program util LABEL mpi)
set_source_files_properties(statistics_test.cpp PROPERTIES
  COMPILE_DEFINITIONS WINDLASS_ALLOCATION_COUNTER="$<TARGET_FILE:windlass_allocation_counter>")
add_dependencies(program_tests windlass_allocation_counter)
windlass_test(predict SOURCES predict_test.cpp LIBRARIES windlass_test_program windlass_data HDF5::HDF5 LABEL mpi)
windlass_test(program_hosts SOURCES hosts_test.cpp LIBRARIES windlass_test_program LABEL cluster)
