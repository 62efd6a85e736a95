# This folder also builds on its own, against an installed Windlass.
cmake_minimum_required(VERSION 3.25)
project(windlass_examples LANGUAGES CXX)

if(NOT TARGET windlass::windlass)
  find_package(windlass 0.1 REQUIRED)
endif()

foreach(example kmeans logistic_regression matrix_factorization)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE windlass::windlass)
endforeach()
