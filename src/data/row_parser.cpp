#include "data/row_parser.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <vector>

#include "base/fail.hpp"

namespace windlass {
namespace {

constexpr bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }
constexpr bool ends_word(char letter) { return is_blank(letter) || letter == '#'; }
constexpr bool is_digit(char letter) { return static_cast<unsigned char>(letter - '0') < 10; }

/// The digits with which eight bytes start. A loop over them would mispredict its end once for each index, which
/// costs more than all the rest of the parsing.
struct Digits {
  unsigned count = 0;
  std::uint64_t value = 0;

  explicit Digits(const char* text) {
    static_assert(std::endian::native == std::endian::little);
    constexpr std::uint64_t kEach = 0x0101010101010101;
    std::memcpy(&value, text, sizeof value);
    value ^= kEach * '0';
    count = std::countr_zero(((value + kEach * 0x76) | value) & (kEach * 0x80)) / 8;
    value = value << (32 - 4 * count) << (32 - 4 * count);
    value = (value * 10 + (value >> 8U)) & 0x00ff00ff00ff00ff;
    value = (value * 100 + (value >> 16U)) & 0x0000ffff0000ffff;
    value = (value * 10000 + (value >> 32U)) & 0xffffffff;
  }
};

[[noreturn, gnu::cold]] void refuse_word(const char* start, const char* end, std::string_view fault) {
  constexpr std::size_t kMostShown = 40;
  const std::string_view word(start, std::find_if(start, end, is_blank));
  const char* hint = word.find_first_of(",;") == std::string_view::npos
                         ? ""
                         : ": fields are separated by spaces or tabs, and decimals by a point";
  refuse("{:?}{} {}{}", word.substr(0, kMostShown), word.size() > kMostShown ? "..." : "", fault, hint);
}

/// Goes through the words of a line, up to any comment.
class Words {
 public:
  explicit Words(std::string_view line) : at_(line.data()), end_(line.data() + line.size()) {}

  /// Moves to the start of the next word, if there is one.
  bool next() {
    while (at_ != end_ && is_blank(*at_)) ++at_;
    word_ = at_;
    return at_ != end_ && *at_ != '#';
  }

  std::string_view peek() const { return {at_, std::find_if(at_, end_, ends_word)}; }
  void skip() { at_ += peek().size(); }

  [[gnu::always_inline]] std::uint64_t index() {
    constexpr std::array<std::uint64_t, 9> kTens{1, 10, 100, 1000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000};
    if (end_ - at_ >= 16) {
      const Digits first(at_);
      if (first.count > 0 && !is_digit(at_[first.count])) {
        at_ += first.count;
        return first.value;
      }
      if (const Digits second(at_ + 8); first.count > 0 && second.count < 8) {
        at_ += 8 + second.count;
        return first.value * kTens[second.count] + second.value;
      }
    }
    std::uint64_t index = 0;
    const auto [after, error] = std::from_chars(at_, end_, index);
    if (error != std::errc{}) refuse_word(word_, end_, "does not start with an index from 0 to 2^64 - 1");
    at_ = after;
    return index;
  }

  void colon() {
    if (at_ == end_ || *at_ != ':') refuse_word(word_, end_, "is not index:value, as LIBSVM text has it");
    ++at_;
  }

  void end_of_index() const {
    if (!at_end_of_word(at_)) refuse_word(word_, end_, "is not an index alone, as dummy text has it");
  }

  /// Takes the rest of the word.
  [[gnu::always_inline]] float number(std::string_view fault) {
    if (end_ - at_ >= 2 && is_digit(at_[0]) && at_[1] == ' ') {
      at_ += 2;
      return static_cast<float>(at_[-2] - '0');
    }
    constexpr auto kFormat = fast_float::chars_format::general | fast_float::chars_format::allow_leading_plus;
    float value = 0;
    // One that is out of range becomes zero or infinite.
    const auto [after, error] = fast_float::from_chars(at_, end_, value, kFormat);
    if (error == std::errc::invalid_argument || !at_end_of_word(after) || !std::isfinite(value)) {
      refuse_word(word_, end_, fault);
    }
    at_ = after;
    return value;
  }

 private:
  bool at_end_of_word(const char* at) const { return at == end_ || ends_word(*at); }

  const char* at_;
  const char* end_;
  const char* word_ = at_;
};

bool is_pair(std::string_view word) { return std::ranges::count(word, ':') > 0; }

/// Calls `feature(words, column)` for each word.
template <typename Feature>
std::size_t for_each_feature(Words words, const Feature& feature) {
  std::size_t column = 0;
  while (words.next()) feature(words, column++);
  return column;
}

std::size_t parse_features(Words rest, RowFormat format, SparseRows& into) {
  const auto add = [&](std::uint64_t key, float value) {
    into.keys.push_back(key);
    into.values.push_back(value);
  };
  if (format == RowFormat::dummy) {
    return for_each_feature(rest, [&](Words& words, std::size_t) {
      add(words.index() + 1, 1);
      words.end_of_index();
    });
  }
  if (format == RowFormat::dense) {
    return for_each_feature(rest, [&](Words& words, std::size_t column) {
      if (const float value = words.number("is not a finite number"); value != 0) add(column + 1, value);
    });
  }
  if (rest.next() && rest.peek().starts_with("qid:")) rest.skip();
  return for_each_feature(rest, [&](Words& words, std::size_t) {
    const std::uint64_t key = words.index();
    words.colon();
    add(key, words.number("has no finite number for its value"));
  });
}

}  // namespace

bool holds_row(std::string_view line) { return Words(line).next(); }

std::size_t parse_row(std::string_view line, RowFormat format, SparseRows& into) {
  Words words(line);
  words.next();
  const float label =
      format == RowFormat::libsvm && is_pair(words.peek())
          ? std::numeric_limits<float>::quiet_NaN()
          : words.number("is not a number, which a row's label must be (a title line needs a # before it)");
  const std::size_t features = parse_features(words, format, into);
  into.labels.push_back(label);
  into.starts.push_back(into.keys.size());
  return features;
}

// Whole numbers are indices if the rows differ in length and hardly repeat any, and values if neither holds.
std::optional<RowFormat> tell_format(std::span<const std::string_view> lines) {
  std::map<std::size_t, std::size_t> rows_by_length;
  std::size_t commonest = 0;
  std::size_t rows_with_repeats = 0;
  bool all_whole = true;
  for (const std::string_view line : lines) {
    std::vector<std::string_view> fields;
    for (Words words(line); words.next(); words.skip()) fields.push_back(words.peek());
    if (std::ranges::any_of(fields, is_pair)) return RowFormat::libsvm;
    if (!fields.empty()) fields.erase(fields.begin());
    for (const std::string_view field : fields) all_whole = all_whole && std::ranges::all_of(field, is_digit);
    std::ranges::sort(fields);
    if (std::ranges::adjacent_find(fields) != fields.end()) ++rows_with_repeats;
    commonest = std::max(commonest, ++rows_by_length[fields.size()]);
  }
  if (rows_by_length[0] == lines.size()) return RowFormat::libsvm;
  const bool ragged = commonest * 10 < lines.size() * 9;
  const bool repeats = rows_with_repeats * 10 > lines.size();
  if (!all_whole || (repeats && !ragged)) return RowFormat::dense;
  if ((lines.size() - commonest) * 50 > lines.size() && !repeats) return RowFormat::dummy;
  return std::nullopt;
}

}  // namespace windlass
