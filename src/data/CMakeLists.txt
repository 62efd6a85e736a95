find_package(HDF5 REQUIRED COMPONENTS C)
find_package(hwy 1.2 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_path(LMDB_INCLUDE_DIR lmdb.h REQUIRED)
find_library(LMDB_LIBRARY lmdb REQUIRED)
# Some builds of LMDB have no SONAME. Given a plain path, CMake notices, and keeps that path out of the program.
add_library(lmdb::lmdb INTERFACE IMPORTED GLOBAL)
set_target_properties(lmdb::lmdb PROPERTIES
  INTERFACE_LINK_LIBRARIES ${LMDB_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${LMDB_INCLUDE_DIR})

windlass_library(data
  SOURCES
    batch.cpp block_cache.cpp blocking.cpp cifar_dataset.cpp convert.cpp data_files.cpp dataset.cpp datum.cpp
    hdf5_calls.cpp hdf5_classes.cpp hdf5_dataset.cpp hdf5_file.cpp hdf5_remote.cpp hdf5_writer.cpp idx_dataset.cpp image_options.cpp
    lmdb_dataset.cpp lmdb_file.cpp lmdb_records.cpp lmdb_writer.cpp loader.cpp output_draft.cpp red_first.cpp sample_order.cpp
    schedule.cpp scratch_files.cpp statistics.cpp summary.cpp thread_pool.cpp writers.cpp
    arrays/array_dataset.cpp arrays/array_options.cpp arrays/array_plan.cpp arrays/packing.cpp
    images/codec.cpp images/conversion.cpp images/image_dataset.cpp images/image_list.cpp images/image_store.cpp
    images/jpeg.cpp images/picture.cpp images/png.cpp images/resample.cpp images/view.cpp
  PUBLIC windlass_base windlass_storage Threads::Threads
  PRIVATE HDF5::HDF5 lmdb::lmdb ZLIB::ZLIB hwy::hwy JPEG::JPEG PNG::PNG)
set_source_files_properties(images/resample.cpp PROPERTIES COMPILE_DEFINITIONS
  "HWY_DISABLED_TARGETS=(~(HWY_AVX2|HWY_SSE2|HWY_NEON|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")

find_package(FastFloat REQUIRED)
windlass_library(text
  SOURCES inflated_files.cpp row_parser.cpp sparse_text.cpp text_files.cpp
  PUBLIC windlass_data
  PRIVATE FastFloat::fast_float ZLIB::ZLIB)
