find_package(fmt REQUIRED GLOBAL)

windlass_library(base SOURCES denormals.cpp host_group.cpp pages.cpp shape.cpp text.cpp PUBLIC fmt::fmt)
