# A project that takes Windlass from the git repository at URL, and builds one of its examples.
cmake_minimum_required(VERSION 3.25)
project(fetched LANGUAGES CXX)

include(FetchContent)
block()
  # Compiled as if from a checkout's own build folder, Windlass is already in the compiler cache.
  if(COMPILER_CACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E chdir ${CHECKOUT}/build ${COMPILER_CACHE})
  endif()
  FetchContent_Declare(windlass GIT_REPOSITORY ${URL} GIT_TAG main SOURCE_DIR ${CHECKOUT} BINARY_DIR ${CHECKOUT}/build
                       PATCH_COMMAND ${CMAKE_COMMAND} -E make_directory ${CHECKOUT}/build)
  FetchContent_MakeAvailable(windlass)
endblock()

add_executable(kmeans ${CHECKOUT}/apps/examples/kmeans.cpp)
target_link_libraries(kmeans PRIVATE windlass::windlass)
