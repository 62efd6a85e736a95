#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace windlass::images {

/// One of a JPEG's Huffman codes, as a table that is indexed by the next bits.
class HuffmanTable {
 public:
  struct Symbol {
    std::uint8_t bits = 0;     // of the code and the value after it; 0 where the code is too long for the table
    std::uint8_t advance = 0;  // through the block's coefficients
    std::uint16_t mask = 0;    // of the value's bits
  };

  /// `counts[n]` codes have n + 1 bits, which must form a valid code. They stand for `values`, in order.
  HuffmanTable(std::span<const std::uint8_t, 16> counts, const std::uint8_t* values);

  /// The symbol at the top of `bits`.
  Symbol find(std::uint64_t bits) const {
    const Symbol symbol = short_[bits >> (64 - kShortBits)];
    return symbol.bits != 0 ? symbol : find_long(bits);
  }

 private:
  static constexpr unsigned kShortBits = 11;

  struct LongCode {
    std::uint32_t end;  // of the 16-bit numbers that start with it
    Symbol symbol;
  };

  [[gnu::cold]] Symbol find_long(std::uint64_t bits) const;

  std::array<Symbol, std::size_t{1} << kShortBits> short_;
  std::vector<LongCode> long_;
};

/// Reads the blocks of a sequential JPEG's scan that has no restart markers. That is most of the work of decoding a
/// photograph, and a crop spares none of it in the rows above or beside it. This takes one look-up for a coefficient,
/// with no branch but the block's end, and only the lengths of those that are passed over.
class ScanReader {
 public:
  /// `bytes` start with the scan's data, and may go on after it.
  explicit ScanReader(std::string_view bytes);

  /// Adds the block's DC difference to `dc`. Fills `block`, which must be zeroed, unless it is null.
  void read_block(const HuffmanTable& dc_code, const HuffmanTable& ac_code, std::int16_t& dc, std::int16_t* block);

 private:
  struct Cursor {
    const char* next = nullptr;
    std::uint64_t bits = 0;  // from the top
    unsigned count = 0;      // of those that came before `next`

    void refill();
    int take(HuffmanTable::Symbol symbol);
  };

  std::vector<char> data_;  // without stuffed bytes, and then zeros
  const char* end_;
  Cursor cursor_;
};

}  // namespace windlass::images
