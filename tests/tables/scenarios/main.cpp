// table_scenarios SCENARIO FOLDER SERVERS...: runs a scenario once for each count of servers.

#include <unistd.h>

#include <vector>

#include "tables/scenarios/scenarios.hpp"

namespace {

using namespace windlass;

void commit_fault(Job& job, const std::string& fault) {
  const bool last = job.index() == job.workers() - 1;
  auto table = Table<float>::dense(job, fault == "other-shape" && last ? 99 : 100);
  if (fault == "unheard-throw" && last) {
    table.update(std::vector<Key>{0}, {}, [](Key, auto, auto) { throw std::runtime_error("no such luck"); });
    return;
  }
  if (fault == "stuck-clock" && last) sleep(60);
  advance_clock(job);
  table.pull();
}

int run_scenario(const std::string& name, const std::string& folder, int servers) {
  return run({.servers = servers, .timeout_seconds = name == "stuck-clock" ? 2.0 : 60.0}, [&](Job& job) {
    if (name == "use-on-server") Table<float>::sparse(job).sum();
    if (!job.is_worker()) return;
    if (name != "check" && name != "check-unthreaded") {
      commit_fault(job, name);
      return;
    }
    const std::string own = fmt::format("{}/{}-{}", folder, servers, job.workers());
    scenarios::check_random_calls(job, own);
    scenarios::check_clocks(job);
    scenarios::check_edges(job, own);
    scenarios::check_loading(job, folder + "/kept");
    if (job.is_first_worker()) fmt::println("checked {} servers and {} workers", servers, job.workers());
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 3) return run_scenario(arguments[0], arguments[1], std::stoi(arguments[2]));

  // A program that runs several jobs starts MPI itself.
  int provided = 0;
  MPI_Init_thread(&argc, &argv, arguments[0] == "check-unthreaded" ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE,
                  &provided);
  int status = 0;
  for (std::size_t i = 2; i < arguments.size() && status == 0; ++i) {
    status = run_scenario(arguments[0], arguments[1], std::stoi(arguments[i]));
  }
  MPI_Finalize();
  return status;
}
