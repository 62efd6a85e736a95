find_package(nlohmann_json REQUIRED)

windlass_library(sweep
  SOURCES cost_model.cpp estimate.cpp plan.cpp point_runner.cpp recommendation.cpp slurm_jobs.cpp starter.cpp sweep.cpp
  PUBLIC windlass_launch windlass_report windlass_sync
  PRIVATE windlass_checkpoint windlass_ps windlass_storage nlohmann_json::nlohmann_json)
target_compile_options(windlass_sweep PRIVATE -O1)  # JSON is slow to optimise
