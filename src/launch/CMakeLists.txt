find_package(nlohmann_json REQUIRED)

windlass_library(launch
  SOURCES cancel.cpp job_folder.cpp job_state.cpp process.cpp request.cpp script.cpp site.cpp slurm.cpp spec.cpp status.cpp
          submit.cpp supervisor.cpp
  PUBLIC windlass_cluster
  PRIVATE windlass_checkpoint windlass_storage nlohmann_json::nlohmann_json)
target_compile_options(windlass_launch PRIVATE -O1)  # nothing here is hot, and JSON is slow to optimise
