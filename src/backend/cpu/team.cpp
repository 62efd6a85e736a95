#include "backend/cpu/team.hpp"

#include <omp.h>

#include "base/denormals.hpp"
#include "base/fail.hpp"

namespace windlass::cpu {

Team::Team(int size) : size_(size) {
  expect(size >= 1, "a team has at least one thread");
  enlist();
  const FlushDenormals restores_the_caller;
  split(size, 1, [](Range, int) { flush_denormals(); });
}

void Team::enlist() const { omp_set_num_threads(size_); }

void Team::run(int parts, const void* task, void (*call)(const void*, int)) {
  if (parts == 1) {
    call(task, 0);
    return;
  }
  // Always the whole team: libgomp ends the threads that a smaller region leaves out.
#pragma omp parallel for schedule(static, 1)
  for (int part = 0; part < parts; ++part) call(task, part);
}

}  // namespace windlass::cpu
