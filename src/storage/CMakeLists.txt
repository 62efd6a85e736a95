windlass_library(storage SOURCES local_file.cpp storage.cpp PUBLIC windlass_base)
