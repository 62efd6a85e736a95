#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace windlass {

using Json = nlohmann::ordered_json;

inline constexpr int kOneLine = -1;
inline constexpr int kIndented = 2;

/// Names of layers and hosts are the user's bytes, and need not be UTF-8.
inline std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace windlass
