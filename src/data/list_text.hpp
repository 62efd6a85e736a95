#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <string_view>

namespace windlass {

inline constexpr std::size_t kMaxListBytes = std::size_t{1} << 30U;

/// The lines of a list that are neither blank nor comments, trimmed. They may end in LF, CRLF or CR.
class ListLines {
 public:
  explicit ListLines(std::string_view text, std::string_view comment = "#") : rest_(text), comment_(comment) {
    if (constexpr std::string_view kMark = "\xef\xbb\xbf"; rest_.starts_with(kMark)) rest_.remove_prefix(kMark.size());
  }

  /// Moves to the next line, if there is one.
  bool next() {
    constexpr std::string_view kBlanks = " \t\v\f\x1a";  // the last ends a file from DOS
    while (!rest_.empty()) {
      const auto end = std::ranges::find_if(rest_, [](char letter) { return letter == '\n' || letter == '\r'; });
      line_ = {rest_.begin(), end};
      rest_.remove_prefix(line_.size());
      rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, rest_.size()));
      ++number_;
      line_ = line_.substr(0, line_.find_last_not_of(kBlanks) + 1);
      if (line_.empty()) continue;
      line_.remove_prefix(line_.find_first_not_of(kBlanks));
      if (!line_.starts_with(comment_)) return true;
    }
    return false;
  }

  std::string_view line() const { return line_; }
  std::int64_t number() const { return number_; }

 private:
  std::string_view rest_;
  std::string_view comment_;
  std::string_view line_;
  std::int64_t number_ = 0;
};

/// Whether a line is short enough to be asked for as a file.
inline bool could_be_path(std::string_view text) {
  constexpr std::size_t kMaxPathBytes = 4096;
  constexpr std::size_t kMaxNameBytes = 255;
  return text.size() < kMaxPathBytes && text.find('\0') == std::string_view::npos &&
         std::ranges::none_of(std::views::split(text, '/'), [](auto name) { return name.size() > kMaxNameBytes; });
}

}  // namespace windlass
