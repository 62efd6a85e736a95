#pragma once

#include <cstdint>

namespace windlass {

/// Makes the calling thread treat denormal floats as zero from now on. Gradients and the history of an idle weight
/// decay into them, and x86 computes with them many times slower.
void flush_denormals();

/// The same for a scope.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t saved_;
};

}  // namespace windlass
