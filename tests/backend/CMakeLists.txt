find_package(hwy REQUIRED)

# The op suite: written once, run on every back end.
windlass_test(backend
  SOURCES backends.cpp convolution_test.cpp cpu_kernels_test.cpp global_statistics_test.cpp op_check.cpp modern_ops_test.cpp ops_test.cpp
          program_test.cpp reference.cpp
  LIBRARIES windlass_cpu windlass_test_gpus hwy::hwy)
