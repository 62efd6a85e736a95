windlass_test(formats
  SOURCES caffemodel_test.cpp layers_test.cpp net_test.cpp refusals_test.cpp shipped_files_test.cpp solver_test.cpp
  LIBRARIES windlass_formats)
