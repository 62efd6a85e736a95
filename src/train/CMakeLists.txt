find_package(indicators REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

windlass_library(train
  SOURCES batch_norm_choice.cpp describe_net.cpp device_choice.cpp evaluator.cpp export_command.cpp factored_layers.cpp
    held_out.cpp initial_weights.cpp job_statistics.cpp loop.cpp
    machine.cpp net_learner.cpp net_runner.cpp net_trainee.cpp phase_data.cpp profile.cpp progress.cpp resident_exchange.cpp
    run_folder.cpp run_settings.cpp scores.cpp terminal.cpp test_command.cpp step_profile.cpp timeline.cpp
    train_command.cpp weights.cpp
    caffe_snapshots.cpp checkpointer.cpp divergence.cpp fault_finder.cpp lookout.cpp model_keeper.cpp resumption.cpp run_definition.cpp run_records.cpp
    staging_room.cpp stop_signals.cpp
    net_predictor.cpp predict_command.cpp prediction_file.cpp tally.cpp trained_model.cpp trained_net.cpp
  PUBLIC windlass_checkpoint windlass_backend windlass_data windlass_formats windlass_sync
  PRIVATE windlass_cpu windlass_cuda windlass_launch windlass_storage indicators::indicators nlohmann_json::nlohmann_json
    OpenMP::OpenMP_CXX)

target_sources(windlass_train PRIVATE table_files.cpp logistic/batch_queue.cpp logistic/keyed_batch.cpp
  logistic/logistic_trainee.cpp logistic/model_files.cpp logistic/scoring.cpp logistic/settings.cpp
  logistic/trained_logistic.cpp)
target_link_libraries(windlass_train PUBLIC windlass_text)
set_source_files_properties(machine.cpp PROPERTIES COMPILE_DEFINITIONS
  WINDLASS_VERSION_NUMBERS=${PROJECT_VERSION_MAJOR},${PROJECT_VERSION_MINOR},${PROJECT_VERSION_PATCH})
