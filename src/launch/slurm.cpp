#include "launch/slurm.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <sstream>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "launch/process.hpp"
#include "storage/url.hpp"

namespace windlass::launch::slurm {
namespace {

/// What follows the first `key` in scontrol's output, up to one of `ends`.
std::string field(const std::string& text, std::string_view key, std::string_view ends = " \n") {
  const auto at = text.find(key);
  if (at == std::string::npos) return "";
  const auto rest = storage::trimmed(std::string_view(text).substr(at + key.size()), " =");
  return std::string(rest.substr(0, rest.find_first_of(ends)));
}

[[noreturn]] void fail(const std::string& program, const Captured& result) {
  throw std::runtime_error(fmt::format("{} failed with status {}: {}", program, result.status, result.errors));
}

}  // namespace

bool Job::has_ended() const {
  constexpr std::array kEnds{"BOOT_FAIL", "CANCELLED",     "COMPLETED", "DEADLINE", "FAILED",
                             "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"};
  return std::ranges::count(kEnds, state) > 0;
}

std::string submit(const std::filesystem::path& script) {
  const auto result = capture({"sbatch", "--parsable", script});
  if (result.status != 0) refuse("Slurm does not take the job: {}", result.errors);
  if (!result.errors.empty()) fmt::print(stderr, "{}\n", result.errors);
  const auto last_line = result.out.substr(result.out.rfind('\n') + 1);  // sites add banners
  return last_line.substr(0, last_line.find(';'));
}

std::optional<Job> find(const std::string& id) {
  const auto result = capture({"scontrol", "show", "job", id});
  if (result.status != 0 && result.errors.find("Invalid job id") != std::string::npos) return std::nullopt;
  if (result.status != 0) fail("scontrol", result);
  return Job{field(result.out, " JobState="), field(result.out, " Reason="), field(result.out, " Command=", "\n")};
}

void order(const std::vector<std::string>& command) {
  if (const auto result = capture(command); result.status != 0) fail(command.front(), result);
}

std::vector<std::string> plugins_for(const std::string& mpi_library) {
  if (mpi_library.starts_with("Open MPI")) return {"pmix"};
  if (mpi_library.find("CRAY") != std::string::npos) return {"cray_shasta", "pmi2"};
  return {"pmi2", "pmix"};
}

std::string choose_plugin(const std::vector<std::string>& usable) {
  auto preferred = environment_variable("SLURM_MPI_TYPE");
  if (preferred.empty()) preferred = field(capture({"scontrol", "show", "config"}).out, "MpiDefault");
  const auto is_preferred = [&](const std::string& name) { return preferred.starts_with(name); };  // as in pmix_v4
  if (std::ranges::any_of(usable, is_preferred)) return preferred;

  const auto listing = capture({"srun", "--mpi=list"});
  std::istringstream words(listing.out + ' ' + listing.errors);
  const std::vector<std::string> offered(std::istream_iterator<std::string>(words), {});
  const auto found = std::ranges::find_first_of(usable, offered);
  return found == usable.end() ? "" : *found;
}

}  // namespace windlass::launch::slurm
