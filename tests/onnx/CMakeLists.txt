windlass_test(onnx SOURCES front_end_test.cpp node_test.cpp LIBRARIES windlass_formats windlass_cpu windlass_storage)
windlass_test(onnx_program SOURCES data_test.cpp training_test.cpp
  LIBRARIES windlass_test_program windlass_data windlass_formats LABEL mpi)

find_package(Python3 3.11 COMPONENTS Interpreter)
if(Python3_FOUND)
  foreach(case RoundTrip Export CaffeExport)
    add_test(NAME OnnxPeers.${case} COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/peers_test.py -v ${case})
    set_tests_properties(OnnxPeers.${case} PROPERTIES LABELS mpi TIMEOUT 300 SKIP_REGULAR_EXPRESSION "OK \\(skipped"
      ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  endforeach()
endif()
