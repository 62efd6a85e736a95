#pragma once

// Reading the small JSON files of a run's folder.

#include <string>
#include <string_view>

#include "base/fail.hpp"
#include "base/json.hpp"
#include "storage/storage.hpp"

namespace windlass {

inline constexpr std::size_t kMaxRecordBytes = std::size_t{1} << 28U;

/// Returns what `take` makes of the text. Whatever is wrong with it is refused under the file's name.
template <typename Take>
auto parse_record(const std::string& location, std::string_view text, const Take& take) {
  const auto shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    constexpr int kMaxDepth = 16;
    if (depth > kMaxDepth) throw std::range_error("it is nested too deeply");
    return true;
  };
  try {
    return take(Json::parse(text, shallow));
  } catch (const Json::exception& error) {
    refuse("{}: is damaged: {}", storage::public_name(location), error.what());
  } catch (const std::range_error& error) {
    refuse("{}: is damaged: {}", storage::public_name(location), error.what());
  }
}

template <typename Take>
auto read_record(const std::string& location, const Take& take) {
  return parse_record(location, storage::read_file(location, kMaxRecordBytes), take);
}

}  // namespace windlass
