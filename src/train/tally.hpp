#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string_view>

#include "train/stopwatch.hpp"

namespace windlass {

/// Shows how far one pass over some samples has come: redrawn in place on a terminal, and otherwise as a line now and
/// then.
class Tally {
 public:
  Tally(std::ostream& out, std::optional<int> columns) : out_(out), columns_(columns) {}
  ~Tally() { erase(); }
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;

  void update(std::int64_t done, std::int64_t total) { update(done, total, clock_.seconds()); }

  /// `seconds` have passed since the start.
  void update(std::int64_t done, std::int64_t total, double seconds);

  /// A line that stays.
  void say(std::string_view line);

 private:
  void erase();

  std::ostream& out_;
  std::optional<int> columns_;
  Stopwatch clock_;
  double shown_at_ = 0;
  bool drawn_ = false;
};

}  // namespace windlass
