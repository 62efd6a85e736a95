// library_scenarios SCENARIO FOLDER THREAD_LEVEL, where the level is "single" or "multiple"

#include <chrono>
#include <iostream>
#include <map>
#include <thread>

#include "scenarios.hpp"

void scenarios::run_on_first(int ranks, int servers, const std::function<void(windlass::Job&)>& program) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm some = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank < ranks ? 0 : MPI_UNDEFINED, 0, &some);
  if (some != MPI_COMM_NULL) {
    require(windlass::run(some, {.servers = servers, .timeout_seconds = 60}, program) == 0, "the job succeeds");
    MPI_Comm_free(&some);
  }
  // A blocking barrier would spin, on the cores that the job needs.
  MPI_Request barrier{};
  MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
  for (int done = 0; MPI_Test(&barrier, &done, MPI_STATUS_IGNORE), done == 0;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

int main(int, char** argv) {
  using namespace scenarios;
  const std::string scenario = argv[1];
  const std::string folder = argv[2];
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, argv[3] == std::string("single") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &level);
  const std::map<std::string, void (*)(const std::string&)> checks{
      {"guest", check_as_guest}, {"training", check_training}, {"resuming", check_resuming}, {"modes", check_modes}};
  int status = 0;
  try {
    if (checks.contains(scenario)) {
      checks.at(scenario)(folder);
      std::cout << "checked\n";
    } else {
      status = windlass::run({.servers = 1, .timeout_seconds = scenario == "hang" ? 4.0 : 60.0},
                             [&](windlass::Job& job) { commit_fault(job, scenario, folder); });
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 3);
  }
  MPI_Finalize();
  return status;
}
