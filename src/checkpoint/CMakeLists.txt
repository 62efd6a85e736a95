find_package(HDF5 REQUIRED COMPONENTS C)
find_package(nlohmann_json REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

windlass_library(checkpoint
  SOURCES caffe_hdf5.cpp checkpoint.cpp checksum.cpp hdf5_frame.cpp manifest.cpp part.cpp publishing.cpp run_state.cpp
  PUBLIC windlass_storage
  PRIVATE windlass_data HDF5::HDF5 nlohmann_json::nlohmann_json)
target_include_directories(windlass_checkpoint SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_source_files_properties(manifest.cpp PROPERTIES COMPILE_OPTIONS -O1)
