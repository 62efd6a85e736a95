find_package(nlohmann_json REQUIRED)
find_package(pugixml REQUIRED)

windlass_library(report
  SOURCES bottleneck.cpp charts.cpp markup.cpp report.cpp run_record.cpp run_sections.cpp scaling.cpp sweep_files.cpp
          sweep_section.cpp
  PUBLIC windlass_base pugixml::pugixml
  PRIVATE windlass_checkpoint windlass_storage nlohmann_json::nlohmann_json)
target_compile_options(windlass_report PRIVATE -O1)  # JSON is slow to optimise
