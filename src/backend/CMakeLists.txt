windlass_library(backend SOURCES geometry.cpp PUBLIC windlass_graph)

add_subdirectory(cpu)
add_subdirectory(cuda)
