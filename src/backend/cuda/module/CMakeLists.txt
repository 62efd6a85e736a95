# The module that holds all of NVIDIA's code. It is built wherever all its dependencies are found.

find_package(CUDAToolkit 12 QUIET)
set(hints HINTS ${CUDAToolkit_ROOT} ${CUDAToolkit_BIN_DIR}/..)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h ${hints} PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY cudnn ${hints} PATH_SUFFIXES lib64 lib)
find_path(NCCL_INCLUDE_DIR nccl.h ${hints} PATH_SUFFIXES include)
find_library(NCCL_LIBRARY nccl ${hints} PATH_SUFFIXES lib64 lib)
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h ${hints} PATH_SUFFIXES include)

foreach(needed CUDAToolkit_FOUND CUDAToolkit_NVCC_EXECUTABLE CUDNN_INCLUDE_DIR CUDNN_LIBRARY NCCL_INCLUDE_DIR
               NCCL_LIBRARY CUDNN_FRONTEND_INCLUDE_DIR)
  if(NOT ${needed})
    if(WINDLASS_CUDA STREQUAL AUTO)
      message(STATUS "Not building the CUDA module: ${needed} is not set")
      return()
    endif()
    message(FATAL_ERROR "Cannot build the CUDA module: ${needed} is not set. See docs/gpu.md")
  endif()
endforeach()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "GPU architectures; one without -real also gets PTX")
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)

# Apart, so that a test can link it too. It only describes graphs, and optimising it takes minutes.
add_library(windlass_cudnn OBJECT cudnn.cpp)
set_target_properties(windlass_cudnn PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_include_directories(windlass_cudnn PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(windlass_cudnn SYSTEM PUBLIC ${CUDNN_INCLUDE_DIR} PRIVATE ${CUDNN_FRONTEND_INCLUDE_DIR})
target_compile_definitions(windlass_cudnn PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB CUDNN_WARN_DEPRECATED)
target_compile_options(windlass_cudnn PRIVATE -Og)
target_link_libraries(windlass_cudnn PUBLIC CUDA::cudart_static ${CUDNN_LIBRARY})

add_library(windlass_cuda_module MODULE cublas.cpp cuda_device.cpp kernels.cu nccl.cpp)
set_target_properties(windlass_cuda_module PROPERTIES
  OUTPUT_NAME windlass_cuda INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON
  CUDA_STANDARD 20 CUDA_EXTENSIONS OFF CUDA_RUNTIME_LIBRARY None
  CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
target_include_directories(windlass_cuda_module SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_compile_options(windlass_cuda_module PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")

# The runtime opens the driver itself. Linking none lets the module load, and say what is wrong, where there is none.
target_link_libraries(windlass_cuda_module PRIVATE windlass_cudnn CUDA::cublasLt ${NCCL_LIBRARY})
install(TARGETS windlass_cuda_module LIBRARY DESTINATION lib)
target_link_options(windlass_cuda_module PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
