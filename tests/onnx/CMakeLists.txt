windlass_test(onnx SOURCES front_end_test.cpp node_test.cpp LIBRARIES windlass_formats windlass_cpu windlass_storage)
windlass_test(onnx_program SOURCES data_test.cpp training_test.cpp
  LIBRARIES windlass_test_program windlass_data windlass_formats LABEL mpi)

windlass_python_test(OnnxPeers peers_test.py RoundTrip Export CaffeExport)
