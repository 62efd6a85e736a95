#include "launch/script.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/portable.hpp"
#include "storage/storage.hpp"
#include "storage/url.hpp"

namespace windlass::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kUsualStopMargin = 120;  // seconds

bool is_plain(std::string_view text) {
  // A URL leaves a tilde as it is, but a shell expands it.
  return !text.empty() && storage::percent_encoded(text, "/=:,+@%") == text && text.find('~') == std::string_view::npos;
}

/// sbatch splits its lines at spaces, ends them at '#', and knows quotes and backslashes, but expands nothing.
std::string sbatch_words(const std::string& option) {
  const auto end_of_name = option.find_first_of("= ");
  if (end_of_name == std::string::npos && is_plain(option)) return option;
  const auto start = end_of_name == std::string::npos ? 0 : end_of_name + 1;
  if (is_plain(option.substr(start))) return option;
  std::string quoted = option.substr(0, start) + '"';
  for (const char letter : option.substr(start)) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

std::string resource_lines(const Request& request, int ranks, const Resources& each, std::optional<int> nodes) {
  std::vector<std::string> options{fmt::format("--ntasks={}", ranks), fmt::format("--cpus-per-task={}", each.cores)};
  if (nodes) options.push_back(fmt::format("--nodes={}", *nodes));
  if (each.memory_mib > 0)
    options.push_back(fmt::format("--mem-per-cpu={}M", ceil_div<std::int64_t>(each.memory_mib, each.cores)));
  if (each.gpus > 0) options.push_back(fmt::format("--gpus-per-task={}", each.gpus));
  if (!each.partition.empty()) options.push_back("--partition=" + each.partition);
  if (!request.account.empty()) options.push_back("--account=" + request.account);
  if (request.minutes)
    options.push_back(fmt::format("--time={}:{:02}:00", *request.minutes / 60, *request.minutes % 60));
  for (const auto& option : request.sbatch_options) options.push_back(sbatch_words(option));
  return fmt::format("#SBATCH {}\n", fmt::join(options, "\n#SBATCH "));
}

std::string slurm_header(const Request& request, const Site& site) {
  const auto margin =
      request.stop_margin.value_or(std::min(kUsualStopMargin, request.minutes.value_or(kUsualStopMargin) * 15));
  const auto common = fmt::format(R"(# Submit it from the folder that it changes to. {0} must exist there, for the log.
#SBATCH --job-name={1}
#SBATCH --output={0}/job.log
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --signal=B:USR1@{2}
)",
                                  site.job.string(), request.name, margin);
  return common + resource_header(request);
}

std::string environment_lines(const Request& request) {
  std::string lines;
  for (const auto& assignment : request.environment) {
    const auto name = assignment.substr(0, assignment.find('='));
    lines += is_secret(assignment)
                 ? fmt::format("# {} may be a secret, so it comes with the job's environment.\n", name)
                 : fmt::format("export {}={}\n", name, shell_word(assignment.substr(name.size() + 1)));
  }
  return lines;
}

std::string in_stage(const fs::path& name) { return "\"$WINDLASS_STAGE\"/" + shell_word(name.native()); }

std::string staging_lines(const Request& request, const Site& site) {
  if (request.staged.empty()) return "";
  if (request.local) {
    std::string lines = "\nexport WINDLASS_STAGE=$WINDLASS_JOB/stage\nmkdir -p \"$WINDLASS_STAGE\"\n";
    for (const auto& path : request.staged) {
      lines += fmt::format("ln -sfn {} {}\n", shell_word((site.directory / storage::local_path(path)).native()),
                           in_stage(storage::file_name(path)));
    }
    return lines;
  }
  std::string folders;
  std::string copies;
  const auto add = [&](const fs::path& source, const fs::path& name) {
    if (fs::is_directory(source)) {
      folders += ' ' + in_stage(name);
    } else {
      copies += fmt::format("sbcast --force {} {}\n", shell_word((site.directory / source).native()), in_stage(name));
    }
  };
  for (const auto& path : request.staged) {
    const fs::path source = storage::local_path(path);
    const fs::path name = storage::file_name(path);
    add(source, name);
    if (!fs::is_directory(source)) continue;
    for (const auto& entry : fs::recursive_directory_iterator(source))
      add(entry, name / entry.path().lexically_relative(source));
  }
  return fmt::format(R"(
# Copies on each node's own disk. The ranks remove them when they end.
export WINDLASS_STAGE=${{TMPDIR:-/tmp}}/windlass-stage-$SLURM_JOB_ID
srun --mpi=none {} \
  sh -c 'umask 077 && mkdir -p "$1" && test -O "$1" && mkdir -p "$@"' sh "$WINDLASS_STAGE"{}
{})",
                     fmt::join(task_options(request), " "), folders, copies);
}

/// A word that names a staged file, or something in a staged folder, gets the copy instead.
/// Results never do, since the copies are removed.
std::string command_word(const Request& request, std::size_t index) {
  const std::string& word = request.command[index];
  const auto start = word.starts_with("--") ? word.find('=') + 1 : 0;
  const bool is_out = word.starts_with("--out=") || (index > 0 && request.command[index - 1] == "--out");
  const bool is_subcommand = index == 1 && fs::path(request.command[0]) == fs::read_symlink("/proc/self/exe");
  if (is_out || is_subcommand) return shell_word(word);
  const auto named = fs::path(word.substr(start)).lexically_normal();
  for (const auto& path : request.staged) {
    const auto inside = named.lexically_relative(fs::path(path).lexically_normal());
    if (inside.empty() || *inside.begin() == ".." || storage::glob(named.native()).empty()) continue;
    const fs::path name = storage::file_name(path);
    return (start == 0 ? "" : shell_word(word.substr(0, start))) + in_stage(inside == "." ? name : name / inside);
  }
  return shell_word(word);
}

}  // namespace

std::string resource_header(const Request& request) {
  const JobShape& shape = request.shape;
  if (!request.has_unlike_roles()) return resource_lines(request, shape.ranks(), request.worker, request.nodes);
  return fmt::format("# The servers\n{}#SBATCH hetjob\n# The workers\n#SBATCH --requeue\n{}",
                     resource_lines(request, shape.servers, request.server, std::nullopt),
                     resource_lines(request, shape.workers, request.worker, request.nodes));
}

std::string shell_word(std::string_view text) {
  if (is_plain(text)) return std::string(text);
  // Control characters are escaped, so that no word makes a line of its own: sbatch reads lines, not words.
  const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7f; };
  const bool escapes = std::ranges::any_of(text, is_control);
  std::string word = escapes ? "$'" : "'";
  for (const char letter : text) {
    if (escapes && (is_control(letter) || letter == '\\' || letter == '\'')) {
      word += fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
    } else {
      word += letter == '\'' ? R"('\'')" : std::string(1, letter);
    }
  }
  return word + '\'';
}

std::string job_script(const Request& request, const Site& site) {
  const JobShape& shape = request.shape;
  std::vector<std::string> command;
  command.reserve(request.command.size());
  for (std::size_t i = 0; i < request.command.size(); ++i) command.push_back(command_word(request, i));
  const auto out = shape.out.empty() ? "" : " --out " + shell_word(shape.out);
  return fmt::format(
      R"(#!/bin/bash
# Written by `windlass submit`.
{header}
set -e
trap '' USR1 # until the supervisor is there to take it
cd {directory}
export WINDLASS_JOB=$PWD/{job}
{environment}{staging}
# The supervisor turns USR1 into a checkpoint, and restarts the job until its run has finished.
exec {windlass} supervise --workers {workers} --servers {servers} --max-restarts {restarts}{out}{local} -- \
  {launcher} \
  bash "$WINDLASS_JOB/rank.sh" \
  {command}{added}
)",
      fmt::arg("header", request.local ? "" : slurm_header(request, site)),
      fmt::arg("directory", shell_word(site.directory.native())), fmt::arg("job", site.job.string()),
      fmt::arg("environment", environment_lines(request)), fmt::arg("staging", staging_lines(request, site)),
      fmt::arg("windlass", shell_word(site.windlass.native())), fmt::arg("workers", shape.workers),
      fmt::arg("servers", shape.servers), fmt::arg("restarts", shape.max_restarts), fmt::arg("out", out),
      fmt::arg("local", request.local ? " --local" : ""),
      fmt::arg("launcher", fmt::format("{}", fmt::join(launcher_command(request, site), " "))),
      fmt::arg("command", fmt::join(command, " ")), fmt::arg("added", request.adds_out ? out : ""));
}

std::string rank_script() {
  return std::string(R"sh(#!/bin/bash
# Runs one rank with a log of its own, and records how it ends: launchers can exit 0 after losing ranks.
rank=)sh")
             .append(kRankInShell) +
         R"sh(
exec >>"$WINDLASS_JOB/rank-$rank.log" 2>&1
echo "== start $WINDLASS_START: rank $rank on $(uname -n), $(date '+%F %T')"

trap 'kill -USR1 "$program" 2>/dev/null' USR1
trap 'kill -TERM "$program" 2>/dev/null' TERM
"$@" &
program=$!
while kill -0 "$program" 2>/dev/null; do wait "$program"; done # a signal ends a wait
wait "$program"
status=$?

: >"$WINDLASS_JOB/exits/$WINDLASS_START-$rank-$status"
[[ $WINDLASS_STAGE != */windlass-stage-"$SLURM_JOB_ID" ]] || rm -rf "$WINDLASS_STAGE" 2>/dev/null
exit $((status == 75 ? 0 : status)) # a stop with a checkpoint is no reason for the launcher to kill the others
)sh";
}

}  // namespace windlass::launch
