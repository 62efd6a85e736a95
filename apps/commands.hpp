#pragma once

#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's name
class App;
}

namespace windlass {

namespace launch {
struct Request;
}
struct TrainOptions;

using Words = std::vector<std::string>;

inline constexpr int kMaxRanks = 1 << 20;

/// The group of the subcommands that run as a job of ranks. No other starts MPI.
inline constexpr const char* kJobCommands = "Commands that run on one rank or under mpirun or srun";

/// Each registers a subcommand, which runs as its callback and sets the exit status.
void add_train_command(CLI::App& app, int& status);
void add_test_command(CLI::App& app, int& status);
void add_predict_command(CLI::App& app, int& status);
void add_inspect_command(CLI::App& app);
void add_export_command(CLI::App& app);
void add_convert_command(CLI::App& app);
void add_report_command(CLI::App& app);
void add_estimate_command(CLI::App& app);

/// These run other commands, which follow `--`. `rest` is those words, and `whole` all of the program's.
void add_launch_commands(CLI::App& app, int& status, const Words& rest);
void add_sweep_command(CLI::App& app, int& status, const Words& whole, const Words& rest);

/// Checks a command that starts with `train`, and does not run it.
TrainOptions parse_training(const Words& command);

/// The name of the option in a word such as `--lr=0.1`. Empty for a value.
inline std::string option_in(const std::string& word) {
  return word.starts_with("--") ? word.substr(0, word.find('=')) : "";
}

/// What all of a job's ranks share.
void add_slurm_options(CLI::App& command, launch::Request& request);

}  // namespace windlass
