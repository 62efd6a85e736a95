#include "train/terminal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace windlass {
namespace {

namespace fs = std::filesystem;

constexpr int kUsualColumns = 80;

std::optional<int> columns_of(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : kUsualColumns;
}

int parent_of(int process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:")) return std::stoi(line.substr(line.find(':') + 1));
  }
  return 0;
}

/// Empty if it may not be read.
fs::path output_of(int process) {
  std::error_code ignored;
  return fs::read_symlink(fmt::format("/proc/{}/fd/1", process), ignored);
}

/// The launcher is the nearest ancestor that writes elsewhere than we do: wrapper scripts in between share our output.
fs::path launcher_output() {
  const fs::path ours = output_of(getpid());
  for (int process = getppid(); process > 0; process = parent_of(process)) {
    if (fs::path theirs = output_of(process); theirs != ours) return theirs;
  }
  return {};
}

}  // namespace

std::optional<int> output_terminal_columns() {
  const auto own = columns_of(STDOUT_FILENO);
  // Open MPI gives every rank a pseudo-terminal, wherever its own output goes.
  if (!own || secure_getenv("OMPI_COMM_WORLD_RANK") == nullptr) return own;

  const fs::path output = launcher_output();
  if (std::error_code ignored; !output.is_absolute() || !fs::is_character_file(output, ignored)) return std::nullopt;
  const int descriptor = open(output.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  const auto columns = columns_of(descriptor);
  close(descriptor);
  return columns;
}

}  // namespace windlass
