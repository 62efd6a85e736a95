// Reading a mapped file that has been cut short, or whose server has gone, raises SIGBUS. That is bad input, no crash.

#include "mapped_file_faults.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace windlass {
namespace {

/// A line of /proc/self/maps is "BEGIN-END FLAGS OFFSET DEVICE INODE PATH".
std::string_view file_at(std::uintptr_t address, std::string_view line) {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  const char* dash = std::from_chars(line.begin(), line.end(), begin, 16).ptr;
  if (dash != line.end()) std::from_chars(dash + 1, line.end(), end, 16);
  const auto path = line.find('/');
  return begin <= address && address < end && path != std::string_view::npos ? line.substr(path) : "";
}

// Only calls that are safe in a signal's handler.
void name_the_file(int signal, siginfo_t* fault, void* /*context*/) {
  const int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  std::array<char, 4352> line{};
  for (std::size_t length = 0; read(maps, &line.at(length), 1) == 1; length %= line.size()) {
    if (line.at(length++) != '\n') continue;
    const auto file = file_at(reinterpret_cast<std::uintptr_t>(fault->si_addr), {line.data(), length - 1});
    length = 0;
    if (file.empty()) continue;
    for (const std::string_view part : {std::string_view("windlass: "), file,
                                        std::string_view(": was cut short or became unreadable while in use\n")}) {
      if (write(STDERR_FILENO, part.data(), part.size()) < 0) break;
    }
    std::_Exit(2);
  }
  std::raise(signal);
}

}  // namespace

void report_faults_of_mapped_files() {
  struct sigaction action{};
  action.sa_sigaction = name_the_file;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;
  sigaction(SIGBUS, &action, nullptr);
}

}  // namespace windlass
