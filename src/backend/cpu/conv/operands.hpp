#pragma once

#include <array>

#include "backend/cpu/conv/convolution.hpp"

namespace windlass::cpu {

/// A convolution's tensors in a table of their own, so that one kernel can run another on other memory.
class Operands {
 public:
  enum Role : std::uint8_t { x, w, bias, y, dy, addend, dx, dw };

  /// The convolution to build the inner kernel for.
  static Convolution renumbered(Convolution conv) {
    for (TensorId role = 0; role < std::ssize(kMembers); ++role) {
      if (TensorId& id = conv.*kMembers[role]; id != kAbsent) id = role;
    }
    return conv;
  }

  Operands(const Convolution& conv, const Frame& outer) {
    for (std::size_t role = 0; role < kMembers.size(); ++role) table_[role] = outer.at(conv.*kMembers[role]);
  }

  // These leave an absent tensor absent.
  void replace(Role role, float* memory) { table_[role] = table_[role] == nullptr ? nullptr : memory; }
  void advance(Role role, std::int64_t floats) {
    if (table_[role] != nullptr) table_[role] = static_cast<float*>(table_[role]) + floats;
  }

  /// Calls a stage of the inner kernel, if it has that one.
  void call(const std::function<void(const Frame&)>& stage, Frame frame, std::int64_t scratch_offset = 0) const {
    frame.tensors = table_;
    frame.scratch += scratch_offset;
    if (stage) stage(frame);
  }

 private:
  static constexpr std::array kMembers{&Convolution::x,  &Convolution::w,      &Convolution::bias, &Convolution::y,
                                       &Convolution::dy, &Convolution::addend, &Convolution::dx,   &Convolution::dw};

  std::array<void*, kMembers.size()> table_;
};

}  // namespace windlass::cpu
