#pragma once

#include <fmt/base.h>
#include <fmt/format.h>

#include <source_location>
#include <stdexcept>
#include <utility>

#include "windlass/error.hpp"

namespace windlass {

/// Rejects the user's input, as in `refuse("{}:{}: 3 groups do not divide 64 channels", file, line)`.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

/// Checks something that only a bug of ours could make false. Stays on in release builds.
inline void expect(bool holds, const char* what, std::source_location at = std::source_location::current()) {
  if (!holds) throw std::logic_error(fmt::format("internal error at {}:{}: {}", at.file_name(), at.line(), what));
}

}  // namespace windlass
