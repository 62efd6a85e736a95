#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/pages.hpp"
#include "ps/tables/row_store.hpp"

namespace windlass {

/// Marks a free slot, so no segment can hold this key.
inline constexpr std::uint64_t kFreeKey = 0;

inline std::uint64_t key_in(const std::byte* slot) {
  std::uint64_t key = 0;
  std::memcpy(&key, slot, sizeof(key));
  return key;
}

/// A hash table with linear probing, whose slots hold a key and then its row. A search never wraps round: spare slots
/// follow the last home, and the last of them stays free.
class Segment {
 public:
  explicit Segment(std::size_t stride = 0, std::uint64_t salt = 0) : stride_(stride), multiplier_(salt | 1U) {}

  std::size_t homes() const { return homes_; }
  std::size_t used() const { return used_; }
  bool full() const { return used_ == room_; }

  /// Up to the last that may be in use.
  std::size_t slots() const { return static_cast<std::size_t>(end_ - first_) / stride_; }

  /// Where the search for a key with this hash begins.
  std::byte* home(std::uint64_t hash) const {
    return first_ + static_cast<std::size_t>((static_cast<__uint128_t>(hash * multiplier_) * homes_) >> 64U) * stride_;
  }

  /// The slot that has the key, or the free one that would get it.
  std::byte* probe(std::byte* at, std::uint64_t key) const {
    for (auto found = key_in(at); found != key && found != kFreeKey; found = key_in(at)) at += stride_;
    return at;
  }

  /// Keys pile up in one place if they come in this segment's own order, as from an earlier run's table.
  bool is_too_far(const std::byte* home, const std::byte* slot) const {
    return static_cast<std::size_t>(slot - home) > kLongestSearch * stride_;
  }

  /// For a segment that is not full, and a slot that is not too far.
  void occupy(std::byte* free_slot, std::uint64_t key) {
    std::memcpy(free_slot, &key, sizeof(key));
    end_ = std::max(end_, free_slot + stride_);
    ++used_;
  }

  /// Appends the rows from slot `index` on until `found` has `most`, and returns the slot to go on from.
  std::size_t collect(std::size_t index, std::size_t most, StoredRows& found) const;

  // These move the rows.
  void grow(std::size_t homes);
  void change_order();

  void clear();

 private:
  static constexpr std::size_t kLongestSearch = 1024;  // which chance alone never brings about

  /// What every search of a segment without memory finds. Such a segment is full, so this is never written.
  static inline std::uint64_t no_slot = kFreeKey;

  std::byte* slot(std::size_t index) const { return first_ + index * stride_; }
  void place_again(std::size_t begin, std::size_t end, Pages& aside);

  Pages memory_;
  std::byte* first_ = reinterpret_cast<std::byte*>(&no_slot);
  std::byte* end_ = first_;
  std::size_t homes_ = 0;
  std::size_t stride_;
  std::uint64_t multiplier_;
  std::size_t room_ = 0;
  std::size_t used_ = 0;
};

}  // namespace windlass
