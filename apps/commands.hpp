#pragma once

#include <memory>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's name
class App;
}

namespace windlass {

struct TrainOptions;

/// The group of the subcommands that run as a job of ranks. No other starts MPI.
inline constexpr const char* kJobCommands = "Commands that run on one rank or under mpirun or srun";

/// Each registers a subcommand, which runs as its callback and sets the exit status.
std::shared_ptr<const TrainOptions> add_train_command(CLI::App& app, int& status);  // `submit` reads the options too
void add_test_command(CLI::App& app, int& status);
void add_predict_command(CLI::App& app, int& status);
void add_inspect_command(CLI::App& app);
void add_export_command(CLI::App& app);

}  // namespace windlass
