#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/pages.hpp"
#include "ps/tables/row_store.hpp"

namespace windlass {
namespace {

// A segment that is 3/4 full grows by 2/5, so none is under 53% full. Their sizes are staggered and they grow one at a
// time, so the store stays at about 1.6 times the bytes of its keys and rows, also while it grows.
constexpr unsigned kSegmentBits = 4;
constexpr std::size_t kSegments = 1U << kSegmentBits;
constexpr double kMostLoad = 0.75;
constexpr double kGrowth = 1.4;
constexpr std::size_t kSmallSegmentBytes = std::size_t{2} << 20U;  // these double
constexpr std::size_t kFirstSegmentBytes = 2048;
constexpr std::size_t kLookAhead = 16;
constexpr std::size_t kLongestSearch = 1024;  // which chance alone never brings about

// Marks a free slot. The row of this key is kept apart.
constexpr std::uint64_t kFree = 0;

std::uint64_t key_in(const std::byte* slot) {
  std::uint64_t key = 0;
  std::memcpy(&key, slot, sizeof(key));
  return key;
}

/// Half of all searches run on into the next cache line.
void prefetch_probe(const std::byte* home) {
  constexpr std::uintptr_t kLineBytes = 64;
  __builtin_prefetch(home);
  __builtin_prefetch(std::bit_cast<const void*>(std::bit_cast<std::uintptr_t>(home) + kLineBytes));
}

/// A hash table with linear probing, whose slots hold a key and then its row.
class Segment {
 public:
  Segment() = default;

  /// Segments of one `salt` keep their keys in one order, so growing moves them from front to back.
  Segment(std::size_t slots, std::size_t stride, std::uint64_t salt)
      : memory_(slots * stride),
        slots_(slots),
        stride_(stride),
        multiplier_(salt | 1U),
        room_(static_cast<std::size_t>(kMostLoad * static_cast<double>(slots))) {}

  std::size_t slots() const { return slots_; }
  std::byte* slot(std::size_t index) const { return memory_.as().data() + index * stride_; }
  bool full() const { return used_ == room_; }
  std::size_t used() const { return used_; }
  std::uint64_t salt() const { return multiplier_; }

  std::byte* home(std::uint64_t hash) const {
    return slot(static_cast<std::size_t>((static_cast<__uint128_t>(hash * multiplier_) * slots_) >> 64U));
  }

  /// The slot that has the key, or the free one that would get it.
  std::byte* probe(std::byte* at, std::uint64_t key) const {
    for (auto found = key_in(at); found != key && found != kFree; found = key_in(at)) {
      at += stride_;
      if (at == slot(slots_)) at = slot(0);
    }
    return at;
  }

  void occupy(std::byte* free_slot, std::uint64_t key) {
    std::memcpy(free_slot, &key, sizeof(key));
    ++used_;
  }

  void clear() {
    if (std::exchange(used_, 0) > 0) std::ranges::fill(memory_.as(), std::byte{});
  }

  /// Appends the rows from slot `index` on until `found` has `most`, and returns the slot to go on from.
  std::size_t collect(std::size_t index, std::size_t most, StoredRows& found) const {
    std::size_t count = found.entries;
    for (; index < slots_ && count < most; ++index) {
      found.keys[count] = key_in(slot(index));
      found.rows[count] = slot(index) + sizeof(std::uint64_t);
      count += found.keys[count] != kFree ? 1 : 0;  // no branch to mispredict
    }
    found.entries = count;
    return index;
  }

 private:
  Pages memory_;
  std::size_t slots_ = 0;
  std::size_t stride_ = 0;
  std::uint64_t multiplier_ = 0;
  std::size_t room_ = 0;
  std::size_t used_ = 0;
};

class SparseStore final : public RowStore {
 public:
  SparseStore(const TableShape& shape, std::uint64_t salt)
      : shape_(shape), stride_(sizeof(std::uint64_t) + shape.row_bytes()), salt_(scrambled(~salt)) {}

  std::int64_t size() const override {
    std::size_t rows = free_keys_row_.size() > 0 ? 1 : 0;
    for (const Segment& segment : segments_) rows += segment.used();
    return static_cast<std::int64_t>(rows);
  }

  void find(std::span<const std::uint64_t> keys, void** rows) const override {
    with_homes(keys, [&](std::size_t i, std::size_t segment, std::byte* home) {
      if (keys[i] == kFree || home == nullptr) {
        rows[i] = keys[i] == kFree ? free_keys_row_.as().data() : nullptr;
      } else {
        std::byte* slot = segments_[segment].probe(home, keys[i]);
        rows[i] = key_in(slot) == kFree ? nullptr : slot + sizeof(std::uint64_t);
      }
      return true;
    });
  }

  void insert(std::span<const std::uint64_t> keys, void** rows) override {
    const auto place = [&](std::size_t i, std::size_t index, std::byte* home) {
      if (keys[i] == kFree) {
        rows[i] = insert_free_key();
        return true;
      }
      Segment& segment = segments_[index];
      std::byte* slot = home == nullptr ? nullptr : segment.probe(home, keys[i]);
      if (slot == nullptr || key_in(slot) == kFree) {
        // Keys pile up in one place if they come in this segment's own order, as from an earlier run's table.
        const bool piled = slot > home && static_cast<std::size_t>(slot - home) > kLongestSearch * stride_;
        if (segment.full() || piled) {
          const std::uint64_t salt = home == nullptr ? salt_ : (piled ? scrambled(segment.salt()) : segment.salt());
          rebuild(index, segment.full() ? slots_after(index) : segment.slots(), salt);
          return false;
        }
        segment.occupy(slot, keys[i]);
        if (shape_.random_range != 0) randomize_row(shape_, keys[i], slot + sizeof(std::uint64_t));
      }
      rows[i] = slot + sizeof(std::uint64_t);
      return true;
    };
    while (!with_homes(keys, place)) {  // growing has moved the rows found so far
    }
  }

  // The cursor counts the row that is kept apart, and then the slots of all segments.
  void next(std::uint64_t& cursor, std::size_t most, StoredRows& found) const override {
    most = std::min(most, kBlockRows);
    found.run = 1;
    found.entries = cursor == 0 && free_keys_row_.size() > 0 ? 1 : 0;
    found.keys[0] = kFree;
    found.rows[0] = free_keys_row_.as().data();
    std::uint64_t first = 1;
    cursor = std::max(cursor, first);
    for (const Segment& segment : segments_) {
      if (cursor >= first && cursor < first + segment.slots())
        cursor = first + segment.collect(cursor - first, most, found);
      first += segment.slots();
    }
  }

  void reset() override {
    segments_ = {};
    free_keys_row_ = {};
  }

  void reset_for_reuse() override {
    for (Segment& segment : segments_) {
      if (segment.used() < segment.slots() / 16 && segment.slots() * stride_ > 4 * kFirstSegmentBytes) segment = {};
      segment.clear();
    }
    free_keys_row_ = {};
  }

 private:
  /// Calls `visit(i, segment, home slot)` for each key until it returns false, and fetches the later keys' slots
  /// meanwhile. A segment without slots has no home.
  template <typename Visitor>
  bool with_homes(std::span<const std::uint64_t> keys, const Visitor& visit) const {
    std::array<std::byte*, kBlockRows + kLookAhead> homes;
    std::array<std::uint8_t, kBlockRows> segments;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const auto hash = scrambled(keys[i]);
      segments[i] = hash >> (64 - kSegmentBits);
      homes[i] = segments_[segments[i]].home(hash);
      if (i < kLookAhead) prefetch_probe(homes[i]);
    }
    std::fill_n(&homes[keys.size()], kLookAhead, nullptr);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      prefetch_probe(homes[i + kLookAhead]);
      if (!visit(i, segments[i], homes[i])) return false;
    }
    return true;
  }

  void* insert_free_key() {
    if (free_keys_row_.size() == 0) {
      free_keys_row_ = Pages(shape_.row_bytes());
      if (shape_.random_range != 0) randomize_row(shape_, kFree, free_keys_row_.as().data());
    }
    return free_keys_row_.as().data();
  }

  std::size_t slots_after(std::size_t index) const {
    const auto slots = static_cast<double>(segments_[index].slots());
    const auto first = static_cast<double>(std::max<std::size_t>(2, kFirstSegmentBytes / stride_));
    if (slots == 0) return std::lround(first * std::exp2(static_cast<double>(index) / kSegments));
    return std::lround(std::ceil(slots * (segments_[index].slots() * stride_ < kSmallSegmentBytes ? 2 : kGrowth)));
  }

  void rebuild(std::size_t index, std::size_t slots, std::uint64_t salt) {
    const Segment& old = segments_[index];
    Segment rebuilt(slots, stride_, salt);
    StoredRows moving;
    for (std::size_t from = 0; from < old.slots();) {
      moving.entries = 0;
      from = old.collect(from, kBlockRows, moving);
      for (std::size_t i = 0; i < moving.entries; ++i) {
        std::byte* slot = rebuilt.probe(rebuilt.home(scrambled(moving.keys[i])), kFree);
        rebuilt.occupy(slot, moving.keys[i]);
        copy_row(slot + sizeof(std::uint64_t), moving.rows[i], shape_.row_bytes());
      }
    }
    segments_[index] = std::move(rebuilt);
  }

  TableShape shape_;
  std::size_t stride_;
  std::uint64_t salt_;
  std::array<Segment, kSegments> segments_;
  Pages free_keys_row_;
};

}  // namespace

std::unique_ptr<RowStore> make_sparse_store(const TableShape& shape, std::uint64_t salt) {
  return std::make_unique<SparseStore>(shape, salt);
}

}  // namespace windlass
