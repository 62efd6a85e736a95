#pragma once

#include <optional>

namespace windlass {

/// The width of the terminal on which this process's standard output ends up; nothing if it ends up in a file or pipe.
std::optional<int> output_terminal_columns();

}  // namespace windlass
