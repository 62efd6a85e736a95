windlass_test(formats
  SOURCES caffemodel_test.cpp layers_test.cpp net_test.cpp refusals_test.cpp shipped_files_test.cpp solver_test.cpp
    sources_test.cpp
  LIBRARIES windlass_formats)

find_package(nlohmann_json REQUIRED)
windlass_test(caffe_parity LABEL mpi
  SOURCES migration_test.cpp parity_test.cpp
  LIBRARIES windlass_schemas windlass_storage windlass_test_launch nlohmann_json::nlohmann_json)
target_compile_definitions(caffe_parity_tests PRIVATE WINDLASS_PROGRAM="$<TARGET_FILE:windlass>")
add_dependencies(caffe_parity_tests windlass)
