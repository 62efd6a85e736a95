cmake_minimum_required(VERSION 3.25)
project(windlass VERSION 0.1.0 LANGUAGES C CXX)

option(WINDLASS_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(WINDLASS_BUILD_BENCH "Build the benchmark programs" ${PROJECT_IS_TOP_LEVEL})
option(WINDLASS_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Targets.cmake)

# Each folder is a library that links only what it may know: see docs/architecture.md.
foreach(folder base optim graph backend formats storage data checkpoint cluster launch ps sync report sweep train library)
  add_subdirectory(src/${folder})
endforeach()
add_subdirectory(apps)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(apps/examples)
  include(cmake/Install.cmake)
endif()

if(WINDLASS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(WINDLASS_BUILD_BENCH)
  add_subdirectory(bench)
endif()
