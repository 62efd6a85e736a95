#include "backend/cpu/team.hpp"

#include <omp.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "base/fail.hpp"

namespace windlass::cpu {
namespace {

#ifdef __x86_64__
constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero
std::uint64_t float_control() { return _mm_getcsr(); }
void set_float_control(std::uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushBits = 1U << 24U;  // FPCR's flush-to-zero
std::uint64_t float_control() {
  std::uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_float_control(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
#error "The CPU back end needs x86-64 or AArch64"
#endif

}  // namespace

FlushDenormals::FlushDenormals() : saved_(float_control()) { set_float_control(saved_ | kFlushBits); }
FlushDenormals::~FlushDenormals() { set_float_control(saved_); }

Team::Team(int size) : size_(size) {
  expect(size >= 1, "a team has at least one thread");
  enlist();
  const FlushDenormals restores_the_caller;
  split(size, 1, [](Range, int) { set_float_control(float_control() | kFlushBits); });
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
