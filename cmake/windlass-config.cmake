# What find_package(windlass) reads. It defines windlass::windlass.
include(CMakeFindDependencyMacro)
find_dependency(MPI 3.1 COMPONENTS CXX)
include(${CMAKE_CURRENT_LIST_DIR}/windlass-targets.cmake)
