#pragma once

#include <span>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's name
class App;
}

namespace windlass {

/// Registers `submit`, `status`, `cancel` and `supervise`. Returns how many of the program's arguments are to be
/// parsed: what follows "--" is a job's own command, and stays as it is.
int add_launch_commands(CLI::App& app, int& status, std::span<char*> arguments);

}  // namespace windlass
