windlass_library(graph SOURCES graph.cpp parameters.cpp shape_inference.cpp PUBLIC windlass_base)
