#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

namespace windlass {

/// Training has diverged. `finding` is such as "the loss is not finite at step 7".
class NotFinite : public std::runtime_error {
 public:
  explicit NotFinite(const std::string& finding, std::optional<std::int64_t> index = std::nullopt)
      : std::runtime_error(finding), weight(index) {}

  std::optional<std::int64_t> weight;  // where in the arena, for whoever knows the layers' names
};

/// The step counts from 1.
[[noreturn]] inline void fail_gradient(std::int64_t step, std::int64_t weight) {
  throw NotFinite("a gradient or its update is not finite at step " + std::to_string(step), weight);
}

template <typename T>
bool all_finite(std::span<const T> values) {
  int faults = 0;
  for (const T value : values) faults |= std::isfinite(value) ? 0 : 1;  // without a branch, so that it is vectorised
  return faults == 0;
}

/// Backward starts at the arena's end, so the last such gradient is the first that was made. -1 if there is none.
inline std::int64_t last_not_finite(std::span<const float> values) {
  auto index = std::ssize(values) - 1;
  while (index >= 0 && std::isfinite(values[index])) --index;
  return index;
}

}  // namespace windlass
