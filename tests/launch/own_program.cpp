// Prints its arguments and its place in the job, with no option of its own for the servers.

#include <cstdio>

#include "windlass/job.hpp"

int main(int argc, char** argv) {
  return windlass::run({}, [&](windlass::Job& job) {
    std::printf("%s %d of %d+%d", job.is_worker() ? "worker" : "server", job.index(), job.servers(), job.workers());
    for (int i = 1; i < argc; ++i) std::printf("[%s]", argv[i]);
  });
}
