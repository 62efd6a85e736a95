# The host's side of the GPU back end. It needs nothing of NVIDIA's, so every build has it.
windlass_library(cuda
  SOURCES cuda_backend.cpp device_plan.cpp executable.cpp find_gpu.cpp gpu.cpp library_ops.cpp lowering.cpp
          resident_optimizer.cpp resident_training.cpp
  PUBLIC windlass_backend windlass_optim
  PRIVATE ${CMAKE_DL_LIBS})

set(WINDLASS_CUDA AUTO CACHE STRING "Build the CUDA module: ON, OFF, or AUTO for wherever its dependencies are found")
if(WINDLASS_CUDA AND NOT WINDLASS_SANITIZE)
  add_subdirectory(module)
endif()
