#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <string>

namespace windlass {

/// Adds up where a rank's time in the exchange goes.
class PhaseTimer {
 public:
  enum class Phase : std::uint8_t { update, push, pull, waiting };

  template <typename Work>
  void time(Phase phase, const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    totals_[static_cast<std::size_t>(phase)] += std::chrono::steady_clock::now() - start;
  }

  std::map<std::string, double> seconds() const {
    const auto& [update, push, pull, waiting] = totals_;
    return {{"update", update.count()}, {"push", push.count()}, {"pull", pull.count()}, {"waiting", waiting.count()}};
  }

 private:
  std::array<std::chrono::duration<double>, 4> totals_{};
};

}  // namespace windlass
