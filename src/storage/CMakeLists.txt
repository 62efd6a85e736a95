find_package(Threads REQUIRED)

windlass_library(storage SOURCES lease.cpp local_file.cpp log.cpp storage.cpp PUBLIC windlass_base PRIVATE Threads::Threads)
