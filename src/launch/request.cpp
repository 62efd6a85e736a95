#include "launch/request.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <set>

#include "base/fail.hpp"
#include "storage/storage.hpp"
#include "storage/url.hpp"

namespace windlass::launch {
namespace {

constexpr std::size_t kMaxNameBytes = 128;

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](unsigned char letter) {
    return std::isalnum(letter) != 0 || punctuation.find(static_cast<char>(letter)) != std::string_view::npos;
  });
}

void check_name(std::string_view option, const std::string& name, std::string_view punctuation) {
  if (name.size() > kMaxNameBytes || name.starts_with('-') || !is_made_of(name, punctuation)) {
    refuse("{} {:?}: use at most {} letters, digits and \"{}\", and no dash first", option, name, kMaxNameBytes,
           punctuation);
  }
}

void check_environment(const std::string& assignment) {
  const auto name = assignment.substr(0, assignment.find('='));
  if (name.empty() || name == assignment || !is_made_of(name, "_") || std::isdigit(name.front()) != 0) {
    refuse("--env takes NAME=VALUE, with a name of letters, digits and underscores");
  }
}

void check_sbatch_option(const std::string& option) {
  if (!option.starts_with('-') ||
      std::ranges::any_of(option, [](unsigned char letter) { return std::iscntrl(letter) != 0; })) {
    refuse("--sbatch {:?}: expected one option of sbatch on one line, as in --sbatch=--qos=high", option);
  }
  const auto name = option.starts_with("--") ? option.substr(0, option.find_first_of("= ")) : option.substr(0, 2);
  constexpr std::array kOurs{"--ntasks", "-n", "--cpus-per-task", "-c",      "--output", "-o",
                             "--chdir",  "-D", "--signal",        "--array", "-a",       "--wrap"};
  if (std::ranges::count(kOurs, name) > 0)
    refuse("--sbatch {}: the job depends on our own choice of this option", name);
}

bool has_slurm_pattern(const std::string& path) { return path.find_first_of("%\\") != std::string::npos; }

void check_sbcast_name(const std::string& name) {
  if (has_slurm_pattern(name)) refuse("--stage: sbcast would change the name {:?}; rename it", name);
}

void check_staged(const std::vector<std::string>& paths) {
  std::set<std::string> names;
  for (const auto& path : paths) {
    if (storage::is_remote(path))
      refuse("--stage {}: a URL needs no staging, since each host fetches it", storage::public_name(path));
    if (!storage::exists(path)) refuse("--stage {}: no such file or folder", path);
    const auto name = storage::file_name(path);
    if (name.empty() || name == "." || name == "..") refuse("--stage {}: give the folder by its name", path);
    if (!names.insert(name).second) refuse("--stage {}: another staged file has that name", path);
    check_sbcast_name(name);
    if (!storage::is_folder(path)) continue;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(storage::local_path(path))) {
      check_sbcast_name(entry.path().filename());
    }
  }
}

}  // namespace

void check(const Request& request) {
  if (request.command.empty())
    refuse("give a command after --, as in: windlass submit --workers 4 -- train --solver FILE");
  if (request.name.empty() || request.name.starts_with('.'))
    refuse("--name {:?}: start with a letter or a digit", request.name);
  check_name("--name", request.name, "._+-");
  check_name("--account", request.account, "._@+-");
  check_name("--partition", request.worker.partition, "._,-");
  check_name("--server-partition", request.server.partition, "._,-");
  check_name("--pmi", request.pmi, "_");
  std::ranges::for_each(request.environment, check_environment);
  std::ranges::for_each(request.sbatch_options, check_sbatch_option);
  check_staged(request.staged);
  if (const std::string here = std::filesystem::current_path(); !request.local && has_slurm_pattern(here)) {
    refuse("{:?}: Slurm cannot write a log below a folder with % or \\ in its name; submit from another", here);
  }

  const int spread = request.has_unlike_roles() ? request.shape.workers : request.shape.ranks();
  if (request.nodes > spread) refuse("--nodes {}: there are only {} ranks to put on them", *request.nodes, spread);
  if (request.minutes && request.stop_margin >= *request.minutes * 60)
    refuse("--stop-margin {}: leaves nothing of --time", *request.stop_margin);
  if (request.has_unlike_roles() && request.launcher == Launcher::mpirun) {
    refuse("mpirun cannot start servers and workers whose resources differ: use --launcher srun");
  }
}

std::optional<std::int64_t> parse_minutes(const std::string& text) {
  std::vector<std::int64_t> numbers;
  std::string marks;  // what follows each number
  for (const char* at = text.data(); at != text.data() + text.size();) {
    std::uint32_t number = 0;
    const auto result = std::from_chars(at, text.data() + text.size(), number);
    if (result.ec != std::errc{}) return std::nullopt;
    numbers.push_back(number);
    at = result.ptr;
    marks += *at == '\0' ? '.' : *at++;
  }
  constexpr std::int64_t kHour = 3600;
  constexpr std::int64_t kDay = 24 * kHour;
  const std::array<std::pair<std::string_view, std::vector<std::int64_t>>, 10> forms{{{".", {60}},
                                                                                      {"m", {60}},
                                                                                      {"h", {kHour}},
                                                                                      {"d", {kDay}},
                                                                                      {"hm", {kHour, 60}},
                                                                                      {":.", {60, 1}},
                                                                                      {"::.", {kHour, 60, 1}},
                                                                                      {"-.", {kDay, kHour}},
                                                                                      {"-:.", {kDay, kHour, 60}},
                                                                                      {"-::.", {kDay, kHour, 60, 1}}}};
  for (const auto& [form, units] : forms) {
    if (form != marks || text.ends_with('.')) continue;
    std::int64_t seconds = 0;
    for (std::size_t i = 0; i < units.size(); ++i) seconds += numbers[i] * units[i];
    if (seconds > 0) return (seconds + 59) / 60;
  }
  return std::nullopt;
}

std::optional<std::int64_t> parse_mebibytes(const std::string& text) {
  double number = 0;
  const auto unit =
      storage::lower_case(storage::trimmed(std::from_chars(text.data(), text.data() + text.size(), number).ptr));
  const auto power = unit.empty() ? 0 : std::string_view("mgt").find(unit.front());
  const bool known =
      power != std::string_view::npos && (unit.size() <= 1 || unit.substr(1) == "b" || unit.substr(1) == "ib");
  if (!known || !(number > 0 && number < 1e9)) return std::nullopt;
  return std::llround(std::ceil(std::ldexp(number, 10 * static_cast<int>(power))));
}

bool is_secret(const std::string& assignment) {
  const auto name = storage::lower_case(assignment.substr(0, assignment.find('=')));
  const auto in_name = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  const auto url = assignment.find("://");
  return std::ranges::any_of(std::array{"pass", "secret", "token", "key", "credential", "auth"}, in_name) ||
         (url != std::string::npos && assignment.find_first_of("@?", url) != std::string::npos);
}

}  // namespace windlass::launch
