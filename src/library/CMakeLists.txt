find_package(MPI 3.1 REQUIRED COMPONENTS CXX)
find_package(OpenMP REQUIRED COMPONENTS CXX)

windlass_library(library
  SOURCES bytes.cpp embeddings.cpp exchange_with_tables.cpp job.cpp table.cpp text.cpp training.cpp user_learner.cpp
  PUBLIC windlass_train MPI::MPI_CXX
  PRIVATE windlass_launch windlass_text OpenMP::OpenMP_CXX)
target_compile_definitions(windlass_library PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

# What users link: all folders in one file, so that a user's build needs none of our dependencies but MPI.
add_library(windlass_shared SHARED $<TARGET_OBJECTS:windlass_library> $<TARGET_OBJECTS:windlass_ps>)
add_library(windlass::windlass ALIAS windlass_shared)
set_target_properties(windlass_shared PROPERTIES OUTPUT_NAME windlass EXPORT_NAME windlass
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(windlass_shared PUBLIC cxx_std_20)
target_compile_definitions(windlass_shared INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_include_directories(windlass_shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(windlass_shared PUBLIC MPI::MPI_CXX PRIVATE windlass_library)
target_link_options(windlass_shared PRIVATE LINKER:--no-undefined)
