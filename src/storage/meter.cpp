#include "storage/meter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace windlass::storage {

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"bytes", "kB", "MB", "GB", "TB", "PB"};
  std::size_t unit = 0;
  for (; bytes >= 1000 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits.at(unit));
}

void Meter::expect(std::int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  ++files_;
  expected_ += bytes;
}

void Meter::add(std::int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  received_ += bytes;
  const double now = seconds();
  if (now < next_line_) return;
  next_line_ = now + std::min(now, 30.0);
  fmt::print(stderr, "fetching {}: {} of {}{}, {}/s\n", name_, format_bytes(received_), format_bytes(expected_),
             files_ > 1 ? fmt::format(" in {} files so far", files_) : "", format_bytes(received_ / now));
}

void Meter::finish() const {
  constexpr std::int64_t kWorthALine = 1'000'000;
  if (received_ < kWorthALine) return;
  fmt::print(stderr, "fetched {}: {} in {:.1f} s\n", name_, format_bytes(received_), seconds());
}

}  // namespace windlass::storage
