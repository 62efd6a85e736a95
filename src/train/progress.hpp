#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>

namespace windlass {

/// Where a run stands.
struct Status {
  std::int64_t step = 0;  // the number of steps done
  std::int64_t total_steps = 0;
  double epoch = 0;
  double loss = 0;
  double learning_rate = 0;
  double samples_per_second = 0;
  double seconds_left = 0;
};

/// What a person sees of a run. This one shows nothing, for the ranks that do not speak.
class Progress {
 public:
  virtual ~Progress() = default;

  /// A line that stays.
  virtual void say(std::string_view /*line*/) {}

  /// `recorded` is false for the updates in between, which only a terminal shows.
  virtual void update(const Status& /*status*/, bool /*recorded*/) {}
};

/// A bar that is redrawn in place on a terminal of `columns`; without one, plain lines.
std::unique_ptr<Progress> make_progress(std::ostream& out, std::optional<int> columns);

/// "42s", "3m05s" or "2h07m"
std::string format_duration(double seconds);

}  // namespace windlass
