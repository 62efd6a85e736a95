#pragma once

#include <rapidcheck.h>

#include <cstdint>

namespace windlass::testing {

inline std::int64_t between(std::int64_t least, std::int64_t most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

}  // namespace windlass::testing
