#include "launch/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <sstream>
#include <system_error>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "storage/storage.hpp"
#include "storage/url.hpp"

namespace windlass::launch {
namespace {

constexpr std::size_t kMaxOutputBytes = std::size_t{64} << 20U;

/// Unlike a pipe, it never fills up while we wait.
class OutputFile {
 public:
  OutputFile() : descriptor_(memfd_create("output", MFD_CLOEXEC)) {}
  ~OutputFile() { close(descriptor_); }
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  int descriptor() const { return descriptor_; }
  std::string text() const {
    return std::string(
        storage::trimmed(storage::read_file(fmt::format("/proc/self/fd/{}", descriptor_), kMaxOutputBytes)));
  }

 private:
  int descriptor_;
};

}  // namespace

Child::Child(const std::vector<std::string>& command, int output, int errors, bool detached) {
  std::vector<std::string> words = command;
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (output != STDOUT_FILENO) posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  if (errors != STDERR_FILENO) posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | (detached ? POSIX_SPAWN_SETSID : 0));
  const int error = posix_spawnp(&id_, arguments.front(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) refuse("cannot run {}: {}", command.front(), std::generic_category().message(error));
}

std::optional<int> Child::reap(int options) {
  int raw = 0;
  if (!status_ && TEMP_FAILURE_RETRY(waitpid(id_, &raw, options)) != 0)
    status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
  return status_;
}

std::optional<int> Child::status() { return reap(WNOHANG); }

int Child::wait() { return *reap(0); }

void Child::signal(int number) {
  if (!status()) kill(id_, number);
}

Captured capture(const std::vector<std::string>& command) {
  const OutputFile out;
  const OutputFile errors;
  const int status = Child(command, out.descriptor(), errors.descriptor()).wait();
  return {status, out.text(), errors.text()};
}

std::optional<std::filesystem::path> find_program(const std::string& name) {
  std::istringstream folders(name.find('/') == std::string::npos ? environment_variable("PATH") : ".");
  for (std::string folder; std::getline(folders, folder, ':');) {
    auto path = std::filesystem::path(folder) / name;
    if (access(path.c_str(), X_OK) == 0 && !std::filesystem::is_directory(path)) return path;
  }
  return std::nullopt;
}

Signals::Signals(std::initializer_list<int> numbers) {
  sigemptyset(&numbers_);
  for (const int number : numbers) sigaddset(&numbers_, number);
  pthread_sigmask(SIG_BLOCK, &numbers_, nullptr);
}

int Signals::next(std::chrono::milliseconds patience) const {
  const timespec limit{.tv_sec = patience.count() / 1000, .tv_nsec = patience.count() % 1000 * 1'000'000};
  return std::max(0, sigtimedwait(&numbers_, nullptr, &limit));
}

}  // namespace windlass::launch
