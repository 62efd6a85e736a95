#include <fmt/format.h>

#include "backend/cpu/conv/operands.hpp"

namespace windlass::cpu {
namespace {

Operands operands_of(const Convolution& conv, const Frame& frame, std::int64_t group) {
  Operands operands(conv, frame);
  using enum Operands::Role;
  for (const auto role : {x, addend, dx}) operands.advance(role, group * conv.in.channels);
  for (const auto role : {bias, y, dy}) operands.advance(role, group * conv.out.channels);
  for (const auto role : {w, dw}) operands.advance(role, group * conv.weights());
  return operands;
}

}  // namespace

Kernel grouped_kernel(const Convolution& conv, const ConvolutionBuilder& build) {
  if (conv.groups() == 1) return build(conv);
  const auto one = std::make_shared<const Kernel>(build(Operands::renumbered(conv)));
  Kernel all{.name = fmt::format("{} groups of {}", conv.groups(), one->name),
             .scratch_bytes = one->scratch_bytes,
             .streamed = conv.streamed(),
             .whole = conv.whole(),
             .samples_at_once = one->samples_at_once,
             .prefetches = one->prefetches};

  // With the whole batch at once, the groups can take turns in the same scratch memory.
  if (one->samples_at_once == 0) {
    all.run = [=](const Frame& frame) {
      for (int group = 0; group < conv.groups(); ++group) {
        const Operands operands = operands_of(conv, frame, group);
        for (const auto* stage : {&one->begin, &one->run, &one->end}) operands.call(*stage, frame);
      }
    };
    return all;
  }
  all.scratch_bytes *= conv.groups();
  for (const auto stage : {&Kernel::begin, &Kernel::run, &Kernel::end}) {
    all.*stage = [=](const Frame& frame) {
      for (int group = 0; group < conv.groups(); ++group) {
        operands_of(conv, frame, group).call((*one).*stage, frame, group * one->scratch_bytes);
      }
    };
  }
  return all;
}

}  // namespace windlass::cpu
