find_package(HDF5 REQUIRED COMPONENTS C)

windlass_test(checkpoint_files SOURCES files_test.cpp lease_test.cpp LIBRARIES windlass_checkpoint HDF5::HDF5)

windlass_test(resuming SOURCES caffe_test.cpp failures_test.cpp resuming_test.cpp runs.cpp stopping_test.cpp
  LIBRARIES windlass_test_program windlass_checkpoint windlass_formats LABEL mpi)
windlass_test(resuming_hosts SOURCES hosts_test.cpp LIBRARIES windlass_test_program LABEL cluster)

add_test(NAME Soak.EveryRunFinishesAfterRandomKills
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/soak $<TARGET_FILE:windlass> 20 1)
set_tests_properties(Soak.EveryRunFinishesAfterRandomKills PROPERTIES LABELS mpi PROCESSORS 4 TIMEOUT 600)
