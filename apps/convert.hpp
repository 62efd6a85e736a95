#pragma once

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's name
class App;
}

namespace windlass {

/// Registers `windlass convert`, which runs as the subcommand's callback.
void add_convert_command(CLI::App& app);

}  // namespace windlass
