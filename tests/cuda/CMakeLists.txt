add_library(windlass_simulated_gpu STATIC simulated_communicator.cpp simulated_gpu.cpp simulated_libraries.cpp)
target_include_directories(windlass_simulated_gpu PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(windlass_simulated_gpu PUBLIC windlass_backend PRIVATE rt)

add_library(windlass_simulated_module MODULE simulated_module.cpp)
target_link_libraries(windlass_simulated_module PRIVATE windlass_simulated_gpu)

add_library(windlass_test_gpus STATIC gpus.cpp)
target_link_libraries(windlass_test_gpus PUBLIC windlass_cuda windlass_simulated_gpu)

windlass_test(cuda
  SOURCES kernels_test.cpp module_test.cpp plans_test.cpp resident_training_test.cpp small_net.cpp
  LIBRARIES windlass_test_gpus windlass_cpu)
if(TARGET windlass_cuda_module)
  add_dependencies(cuda_tests windlass_cuda_module)
  set_source_files_properties(module_test.cpp
    PROPERTIES COMPILE_DEFINITIONS WINDLASS_BUILT_MODULE="$<TARGET_FILE:windlass_cuda_module>")

  # A program of its own, since it may load a stub in the driver's place.
  windlass_test(cudnn SOURCES cudnn_test.cpp LIBRARIES windlass_cudnn ${CMAKE_DL_LIBS})
  add_library(windlass_described_module MODULE described_module.cpp)
  target_link_libraries(windlass_described_module PRIVATE windlass_simulated_gpu windlass_cudnn ${CMAKE_DL_LIBS})
  set_source_files_properties(cudnn_test.cpp described_module.cpp
    PROPERTIES COMPILE_DEFINITIONS WINDLASS_DRIVER_STUB="${CUDA_cuda_driver_LIBRARY}")
endif()
