find_package(HDF5 REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)

windlass_test(data
  SOURCES
    arrays_test.cpp augmentation_test.cpp decoding_test.cpp image_files_test.cpp
    convert_test.cpp forked_host.cpp hdf5_test.cpp helpers.cpp lmdb_test.cpp loader_test.cpp order_test.cpp
    sharding_test.cpp sources_test.cpp storage_test.cpp
  LIBRARIES windlass_data HDF5::HDF5 lmdb::lmdb ZLIB::ZLIB)
