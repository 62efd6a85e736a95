windlass_library(sync SOURCES exchange.cpp PUBLIC windlass_ps)
