#include "base/denormals.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace windlass {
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
#error "Windlass needs x86-64 or AArch64"
#endif

}  // namespace

void flush_denormals() { set_float_control(float_control() | kFlushBits); }

// Writing the control register stalls the pipeline, so nested scopes leave it alone.
FlushDenormals::FlushDenormals() : saved_(float_control()) {
  if ((saved_ & kFlushBits) != kFlushBits) flush_denormals();
}

FlushDenormals::~FlushDenormals() {
  if ((saved_ & kFlushBits) != kFlushBits) set_float_control(saved_);
}

}  // namespace windlass
