#include "train/tally.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "train/progress.hpp"

namespace windlass {

void Tally::update(std::int64_t done, std::int64_t total, double seconds) {
  // A log gets its first lines soon, and then one a minute.
  const double pause = columns_ ? 0.1 : std::clamp(shown_at_, 2.0, 60.0);
  if (done == 0 || seconds < shown_at_ + pause) return;
  shown_at_ = seconds;
  const double rate = static_cast<double>(done) / seconds;
  const std::string text = fmt::format("{}/{} ({}%), {:.0f} samples/s, {} left", done, total, 100 * done / total, rate,
                                       format_duration(static_cast<double>(total - done) / rate));
  if (!columns_) {
    say(text);
    return;
  }
  out_ << '\r' << text.substr(0, *columns_ - 1) << "\033[K" << std::flush;
  drawn_ = true;
}

void Tally::say(std::string_view line) {
  erase();
  out_ << line << '\n' << std::flush;
}

void Tally::erase() {
  if (std::exchange(drawn_, false)) out_ << "\r\033[K" << std::flush;
}

}  // namespace windlass
