#include "launch/site.hpp"

#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "cluster/launcher.hpp"
#include "launch/process.hpp"
#include "launch/slurm.hpp"

namespace windlass::launch {

namespace fs = std::filesystem;

Site choose_site(const Request& request, bool dry_run) {
  Site site{.directory = fs::current_path(),
            .windlass = fs::read_symlink("/proc/self/exe"),
            .launcher = request.local ? Launcher::mpirun : request.launcher.value_or(Launcher::srun),
            .pmi = request.pmi,
            .open_mpi = mpi_library().starts_with("Open MPI")};
  const bool has_slurm = find_program("sbatch").has_value();
  if (!request.local && !has_slurm && !dry_run)
    refuse("there is no sbatch on PATH: load Slurm, or run the job here with --local");
  if (site.launcher == Launcher::srun && site.pmi.empty()) {
    const auto usable = slurm::plugins_for(mpi_library());
    site.pmi = has_slurm ? slurm::choose_plugin(usable) : usable.front();
    if (site.pmi.empty() && (request.launcher || request.has_unlike_roles())) {
      refuse(
          "this Slurm lacks the plugin {}, which srun needs to start {}: name one with --pmi, or give all ranks equal "
          "resources and use --launcher mpirun",
          fmt::join(usable, " or "), mpi_library());
    }
    if (site.pmi.empty()) site.launcher = Launcher::mpirun;
  }
  if (site.launcher == Launcher::mpirun && !dry_run && !find_program("mpirun")) refuse("there is no mpirun on PATH");
  return site;
}

// Some releases of srun do not pass on the number of cores by themselves.
std::vector<std::string> task_options(const Request& request) {
  std::vector<std::string> words;
  const auto add = [&](int ranks, const Resources& each) {
    words.insert(words.end(), {fmt::format("--ntasks={}", ranks), fmt::format("--cpus-per-task={}", each.cores)});
    if (each.gpus > 0) words.emplace_back("--gpu-bind=none");  // NCCL needs a host's ranks to see each other's GPUs
  };
  if (request.has_unlike_roles()) {
    add(request.shape.servers, request.server);
    words.emplace_back(":");
  }
  add(request.has_unlike_roles() ? request.shape.workers : request.shape.ranks(), request.worker);
  if (request.nodes) words.push_back(fmt::format("--nodes={}", *request.nodes));
  return words;
}

std::vector<std::string> launcher_command(const Request& request, const Site& site) {
  if (site.launcher == Launcher::mpirun) {
    // Unbound ranks share out the cores that they have, where mpirun would give each only one.
    std::vector<std::string> words{"mpirun", "-n", std::to_string(request.shape.ranks()), "--bind-to", "none"};
    if (request.local && site.open_mpi) words.emplace_back("--oversubscribe");
    return words;
  }
  std::vector<std::string> words = task_options(request);
  if (request.shape.servers > 1 && !request.has_unlike_roles()) words.insert(words.begin(), "--distribution=cyclic");
  words.insert(words.begin(), {"srun", "--mpi=" + site.pmi, "--kill-on-bad-exit=1"});
  return words;
}

}  // namespace windlass::launch
