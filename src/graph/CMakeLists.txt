windlass_library(graph
  SOURCES autodiff.cpp factors.cpp fusion.cpp global_statistics.cpp graph.cpp layouts.cpp parameters.cpp placement.cpp plan.cpp
          resampling.cpp shape_inference.cpp strides.cpp
  PUBLIC windlass_base)
