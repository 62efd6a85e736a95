#include "data/images/huffman.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/fail.hpp"

namespace windlass::images {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr unsigned kLast = 63;
constexpr std::size_t kSlack = 512;  // more than one block can take

/// Where each coefficient of the zigzag order lies in its block.
constexpr auto kPlaces = [] {
  std::array<std::uint8_t, kLast + 1> places{};
  for (int next = 0, diagonal = 0; diagonal < 15; ++diagonal) {
    for (int step = std::max(0, diagonal - 7); step <= std::min(7, diagonal); ++step) {
      const int row = diagonal % 2 == 1 ? step : diagonal - step;
      places[next++] = 8 * row + diagonal - row;
    }
  }
  return places;
}();

}  // namespace

HuffmanTable::HuffmanTable(std::span<const std::uint8_t, 16> counts, const std::uint8_t* values) {
  std::uint32_t start = 0;
  for (unsigned length = 1; length <= counts.size(); ++length) {
    for (unsigned i = 0; i < counts[length - 1]; ++i, ++values) {
      const unsigned zeros = *values >> 4U;
      const unsigned size = *values & 15U;
      const bool ends_block = size == 0 && zeros < 15;
      const Symbol symbol{static_cast<std::uint8_t>(length + size),
                          static_cast<std::uint8_t>(ends_block ? kLast + 1 : zeros + 1),
                          static_cast<std::uint16_t>((1U << size) - 1)};
      const std::uint32_t end = start + (0x10000U >> length);
      expect(end <= 0x10000U, "a Huffman code is valid");
      if (length <= kShortBits) {
        std::fill_n(&short_[start >> (16 - kShortBits)], 1U << (kShortBits - length), symbol);
      } else {
        long_.push_back({end, symbol});
      }
      start = end;
    }
  }
}

HuffmanTable::Symbol HuffmanTable::find_long(std::uint64_t bits) const {
  const auto code = std::ranges::upper_bound(long_, bits >> 48U, {}, &LongCode::end);
  if (code == long_.end()) refuse("cannot read this JPEG: its data has a bad Huffman code");
  return code->symbol;
}

inline void ScanReader::Cursor::refill() {
  std::uint64_t word = 0;
  std::memcpy(&word, next, sizeof word);
  bits |= __builtin_bswap64(word) >> count;
  next += (63 - count) / 8;
  count |= 56U;
}

// A symbol has at most 31 bits, so the next code is always whole, and its look-up need not wait for a refill.
inline int ScanReader::Cursor::take(HuffmanTable::Symbol symbol) {
  refill();
  const auto value = static_cast<int>(std::rotl(bits, symbol.bits) & symbol.mask);
  bits <<= symbol.bits;
  count -= symbol.bits;
  const int negative = (value - symbol.mask / 2 - 1) >> 31;  // all ones if the value's first bit is 0
  return value - (negative & symbol.mask);
}

ScanReader::ScanReader(std::string_view bytes) {
  data_.reserve(bytes.size() + kSlack);
  for (auto at = bytes.find('\xff'); at != std::string_view::npos; at = bytes.find('\xff')) {
    const auto after = bytes.find_first_not_of('\xff', at);
    const bool stuffed = after != std::string_view::npos && bytes[after] == 0;  // or else a marker ends the scan
    data_.insert(data_.end(), bytes.begin(), bytes.begin() + at + (stuffed ? 1 : 0));
    if (!stuffed) break;
    bytes.remove_prefix(after + 1);
  }
  data_.resize(data_.size() + kSlack);
  end_ = &data_[data_.size() - kSlack];
  cursor_.next = data_.data();
  cursor_.refill();
}

void ScanReader::read_block(const HuffmanTable& dc_code, const HuffmanTable& ac_code, std::int16_t& dc,
                            std::int16_t* block) {
  Cursor cursor = cursor_;  // so that it stays in registers
  dc = static_cast<std::int16_t>(dc + cursor.take(dc_code.find(cursor.bits)));
  if (block == nullptr) {
    for (unsigned index = 0; index < kLast;) {
      const auto symbol = ac_code.find(cursor.bits);
      cursor.take(symbol);
      index += symbol.advance;
    }
  } else {
    block[0] = dc;
    for (unsigned index = 0; index < kLast;) {
      const auto symbol = ac_code.find(cursor.bits);
      const int value = cursor.take(symbol);
      index += symbol.advance;
      if (index > kLast) break;
      block[kPlaces[index]] = static_cast<std::int16_t>(value);
    }
  }
  if (cursor.next - cursor.count / 8 > end_) refuse("cannot read this JPEG: its data comes to a premature end");
  cursor_ = cursor;
}

}  // namespace windlass::images
