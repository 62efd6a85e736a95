#include "support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

#include "support/scratch_folder.hpp"

namespace windlass::testing {
namespace {

using namespace std::chrono_literals;

std::string contents_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return text.str();
}

pid_t spawn(const Command& command, const std::filesystem::path& out, const std::filesystem::path& err) {
  // `env` applies the directory and variables in the child, which leaves ours alone.
  std::vector<std::string> words{"env"};
  if (!command.directory.empty()) words.push_back("--chdir=" + command.directory.string());
  for (const auto& [name, value] : command.environment) words.emplace_back(name).append("=").append(value);
  words.insert(words.end(), command.argv.begin(), command.argv.end());
  std::vector<char*> argv(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, err.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &files, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + command.argv.at(0));
  return child;
}

/// Leaves the child unreaped, so that its id still names its process group and no other.
bool ends_within(pid_t child, std::chrono::duration<double> limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (std::chrono::steady_clock::now() < deadline) {
    siginfo_t info{};
    waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid == child) return true;
    std::this_thread::sleep_for(5ms);
  }
  return false;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << (outcome.timed_out ? " (timed out)" : "") << "\n--- stdout\n"
                << outcome.out << "--- stderr\n"
                << outcome.err;
}

Outcome run(const Command& command) {
  const ScratchFolder folder;
  const pid_t child = spawn(command, folder / "out", folder / "err");
  const bool timed_out = !ends_within(child, command.timeout);
  if (timed_out) {
    kill(-child, SIGTERM);  // mpirun's ranks are in groups of their own, so it must get the chance to end them
    ends_within(child, 5s);
    kill(-child, SIGKILL);
  }
  int status = 0;
  waitpid(child, &status, 0);
  // Open MPI ends some messages with a zero byte, and gMock's regular expressions would see nothing after it.
  std::string err = contents_of(folder / "err");
  std::erase(err, '\0');
  return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          .timed_out = timed_out,
          .out = contents_of(folder / "out"),
          .err = std::move(err)};
}

Command on_ranks(int ranks, Command program) {
  program.argv.insert(program.argv.begin(), {WINDLASS_MPIEXEC, "-n", std::to_string(ranks)});
  program.environment.insert({{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                              {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                              {"PRTE_MCA_mapby", "slot:oversubscribe"},
                              {"PRTE_MCA_bindto", "none"},
                              {"OMPI_MCA_pml", "ob1"},
                              {"OMPI_MCA_btl", "self,sm"},
                              {"OMPI_MCA_osc", "sm,rdma"}});
  return program;
}

}  // namespace windlass::testing
