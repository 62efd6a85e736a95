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
#include <string>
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
    // The lowest bit of each byte that is no digit. The top bit stands for a ninth, without a branch.
    const std::uint64_t others = (((value + kEach * 0x76) | value) >> 7U & kEach) | std::uint64_t{1} << 63U;
    count = static_cast<unsigned>(std::countr_zero(others) + 1) / 8;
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

constexpr std::array<std::uint64_t, 9> kTens{1, 10, 100, 1000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000};

/// Goes through the words of a line, up to any comment. It works on a copy that ends in a long comment, and so may
/// look ahead without checking. A thread has one such copy.
class Words {
 public:
  explicit Words(std::string_view line) {
    thread_local std::string copy;
    copy.assign(line).append(" ################");
    at_ = copy.data();
    end_ = at_ + line.size();
  }

  /// Moves to the start of the next word, if there is one.
  [[gnu::always_inline]] bool next() {
    if (is_digit(*at_)) [[likely]] {
      word_ = at_;
      return true;
    }
    while (is_blank(*at_)) ++at_;
    word_ = at_;
    return *at_ != '#';
  }

  std::string_view peek() const { return {at_, std::find_if(at_, end_, ends_word)}; }
  bool starts_with(std::string_view start) { return next() && std::memcmp(at_, start.data(), start.size()) == 0; }
  void skip() { at_ += peek().size(); }

  [[gnu::always_inline]] std::uint64_t index() {
    const Digits first(at_);
    if (first.count > 0 && !is_digit(at_[first.count])) [[likely]] {
      at_ += first.count;
      return first.value;
    }
    if (const Digits second(at_ + 8); first.count > 0 && second.count < 8) {
      at_ += 8 + second.count;
      return first.value * kTens[second.count] + second.value;
    }
    std::uint64_t index = 0;
    const auto [after, error] = std::from_chars(at_, end_, index);
    if (error != std::errc{}) refuse_word(word_, end_, "does not start with an index from 0 to 2^64 - 1");
    at_ = after;
    return index;
  }

  void end_of_index() {
    if (!ends_word(*at_)) refuse_word(word_, end_, "is not an index alone, as dummy text has it");
    if (*at_ == ' ') ++at_;
  }

  /// Takes the rest of a word, from its colon on.
  [[gnu::always_inline]] float value() {
    if (std::memcmp(at_, ":1 ", 3) == 0) {
      at_ += 3;
      return 1;
    }
    if (*at_++ != ':') refuse_word(word_, end_, "is not index:value, as LIBSVM text has it");
    return number("has no finite number for its value");
  }

  /// Takes the rest of a word.
  [[gnu::always_inline]] float number(std::string_view fault) {
    // Up to seven digits are exact in a float, as is a small power of ten, so their quotient is rounded correctly.
    const Digits whole(at_);
    const char* after = at_ + whole.count;
    after += *after == '.' ? 1 : 0;
    const Digits fraction(after);
    after += fraction.count;
    if (whole.count > 0 && whole.count + fraction.count < 8 && *after == ' ') {
      at_ = after + 1;
      const auto scale = static_cast<int>(kTens[fraction.count]);
      return static_cast<float>(static_cast<int>(whole.value * scale + fraction.value)) / static_cast<float>(scale);
    }
    const auto [value, rest] = any_number(at_, end_);
    if (!ends_word(*rest) || !std::isfinite(value)) refuse_word(word_, end_, fault);
    at_ = rest;
    return value;
  }

 private:
  /// NaN if there is none. One that is out of range becomes zero or infinite.
  [[gnu::noinline]] static std::pair<float, const char*> any_number(const char* start, const char* end) {
    constexpr auto kFormat = fast_float::chars_format::general | fast_float::chars_format::allow_leading_plus;
    float value = std::numeric_limits<float>::quiet_NaN();
    const char* rest = fast_float::from_chars(start, end, value, kFormat).ptr;
    return {value, rest};
  }

  const char* at_;
  const char* end_;
  const char* word_ = nullptr;
};

bool is_pair(std::string_view word) { return std::ranges::count(word, ':') > 0; }

/// Features gather on the stack, which spares each the vectors' bookkeeping. Returns how many words there were.
template <RowFormat Format>
std::size_t parse_features(Words words, SparseRows& into) {
  std::array<std::uint64_t, 128> keys;
  std::array<float, keys.size()> values;
  std::size_t columns = 0;
  while (words.next()) {
    std::size_t count = 0;
    do {
      ++columns;
      if constexpr (Format == RowFormat::libsvm) {
        keys[count] = words.index();
        values[count++] = words.value();
      } else if constexpr (Format == RowFormat::dummy) {
        keys[count] = words.index() + 1;
        values[count++] = 1;
        words.end_of_index();
      } else {
        keys[count] = columns;
        values[count] = words.number("is not a finite number");
        count += values[count] != 0 ? 1 : 0;
      }
    } while (count < keys.size() && words.next());
    into.keys.insert(into.keys.end(), keys.begin(), keys.begin() + count);
    into.values.insert(into.values.end(), values.begin(), values.begin() + count);
  }
  return columns;
}

std::size_t parse_features(Words words, RowFormat format, SparseRows& into) {
  if (format == RowFormat::dummy) return parse_features<RowFormat::dummy>(words, into);
  if (format == RowFormat::dense) return parse_features<RowFormat::dense>(words, into);
  if (words.starts_with("qid:")) words.skip();
  return parse_features<RowFormat::libsvm>(words, into);
}

}  // namespace

bool holds_row(std::string_view line) {
  const auto first = std::ranges::find_if_not(line, is_blank);
  return first != line.end() && *first != '#';
}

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
