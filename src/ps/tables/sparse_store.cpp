#include <algorithm>
#include <bit>
#include <cmath>

#include "ps/tables/segment.hpp"

namespace windlass {
namespace {

// A segment that is 3/4 full grows by 2/5, so none is under 53% full. Their sizes are staggered and they grow in place,
// so the store stays at about 1.6 times the bytes of its keys and rows.
constexpr unsigned kSegmentBits = 4;
constexpr std::size_t kSegments = 1U << kSegmentBits;
constexpr double kGrowth = 1.4;
constexpr std::size_t kSmallSegmentBytes = std::size_t{2} << 20U;  // these double
constexpr std::size_t kFirstSegmentBytes = 2048;

std::size_t segment_of(std::uint64_t hash) { return hash >> (64 - kSegmentBits); }

/// Half of all searches run on into the next cache line.
void prefetch_probe(const std::byte* home) {
  constexpr std::uintptr_t kLineBytes = 64;
  __builtin_prefetch(home);
  __builtin_prefetch(std::bit_cast<const void*>(std::bit_cast<std::uintptr_t>(home) + kLineBytes));
}

/// Indices into a block of keys.
class Subset {
 public:
  /// Has no branch to mispredict.
  void add_if(bool wanted, std::size_t index) {
    indices_[count_] = static_cast<std::uint16_t>(index);
    count_ += wanted ? 1 : 0;
  }

  /// Empties it. An index that has been read from the result may be added again.
  std::span<const std::uint16_t> take() { return std::span(indices_).first(std::exchange(count_, 0)); }

  bool empty() const { return count_ == 0; }

 private:
  std::array<std::uint16_t, kBlockRows> indices_;
  std::size_t count_ = 0;
};

class SparseStore final : public RowStore {
 public:
  SparseStore(const TableShape& shape, std::uint64_t salt)
      : shape_(shape), stride_(sizeof(std::uint64_t) + shape.row_bytes()), salt_(scrambled(~salt)) {
    reset();
  }

  std::int64_t size() const override {
    std::size_t rows = free_keys_row_.size() > 0 ? 1 : 0;
    for (const Segment& segment : segments_) rows += segment.used();
    return static_cast<std::int64_t>(rows);
  }

  void find(std::span<const std::uint64_t> keys, void** rows) const override {
    const Slots slots = search(keys);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const std::array<void*, 2> choices{nullptr, slots[i] + sizeof(std::uint64_t)};
      rows[i] = keys[i] == kFreeKey ? free_keys_row_.as().data() : choices[key_in(slots[i]) != kFreeKey ? 1 : 0];
    }
  }

  void insert(std::span<const std::uint64_t> keys, void** rows) override {
    while (!insert_without_moving(keys, rows)) {
    }
  }

  // The cursor counts the row that is kept apart, and then the slots of all segments.
  void next(std::uint64_t& cursor, std::size_t most, StoredRows& found) const override {
    most = std::min(most, kBlockRows);
    found.run = 1;
    found.entries = cursor == 0 && free_keys_row_.size() > 0 ? 1 : 0;
    found.keys[0] = kFreeKey;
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
    for (Segment& segment : segments_) segment = Segment(stride_, salt_);
    free_keys_row_ = {};
  }

  void reset_for_reuse() override {
    for (Segment& segment : segments_) {
      if (segment.used() < segment.homes() / 16 && segment.homes() * stride_ > 4 * kFirstSegmentBytes)
        segment = Segment(stride_, salt_);
      segment.clear();
    }
    free_keys_row_ = {};
  }

 private:
  using Slots = std::array<std::byte*, kBlockRows>;

  /// Each key's slot, or the free one where its search ends. How long a search takes cannot be predicted, so nothing
  /// branches on it: in each round, those that go on move by one slot.
  Slots search(std::span<const std::uint64_t> keys) const {
    Slots slots;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const auto hash = scrambled(keys[i]);
      slots[i] = segments_[segment_of(hash)].home(hash);
      prefetch_probe(slots[i]);
    }
    Subset unfinished;
    const auto look = [&](std::size_t i) {
      const std::uint64_t found = key_in(slots[i]);
      unfinished.add_if(std::min(found, found ^ keys[i]) != 0, i);
    };
    for (std::size_t i = 0; i < keys.size(); ++i) look(i);
    for (const std::size_t stride = stride_; !unfinished.empty();) {
      for (const std::size_t i : unfinished.take()) {
        slots[i] += stride;
        prefetch_probe(slots[i]);
        look(i);
      }
    }
    return slots;
  }

  /// False if a segment had to move its rows, which spoils the addresses found so far.
  bool insert_without_moving(std::span<const std::uint64_t> keys, void** rows) {
    const Slots slots = search(keys);
    Subset missing;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      rows[i] = slots[i] + sizeof(std::uint64_t);
      missing.add_if(key_in(slots[i]) == kFreeKey, i);
    }
    for (const std::size_t i : missing.take()) {
      if (keys[i] == kFreeKey) {
        rows[i] = insert_free_key();
        continue;
      }
      const auto hash = scrambled(keys[i]);
      Segment& segment = segments_[segment_of(hash)];
      std::byte* slot = segment.probe(slots[i], keys[i]);  // an earlier key may have taken it
      rows[i] = slot + sizeof(std::uint64_t);
      if (key_in(slot) != kFreeKey) continue;
      if (segment.full() || segment.is_too_far(segment.home(hash), slot)) {
        segment.full() ? segment.grow(homes_after(segment_of(hash))) : segment.change_order();
        return false;
      }
      segment.occupy(slot, keys[i]);
      if (shape_.random_range != 0) randomize_row(shape_, keys[i], rows[i]);
    }
    return true;
  }

  void* insert_free_key() {
    if (free_keys_row_.size() == 0) {
      free_keys_row_ = Pages(shape_.row_bytes());
      if (shape_.random_range != 0) randomize_row(shape_, kFreeKey, free_keys_row_.as().data());
    }
    return free_keys_row_.as().data();
  }

  std::size_t homes_after(std::size_t index) const {
    const auto homes = static_cast<double>(segments_[index].homes());
    const auto first = static_cast<double>(std::max<std::size_t>(2, kFirstSegmentBytes / stride_));
    if (homes == 0) return std::lround(first * std::exp2(static_cast<double>(index) / kSegments));
    return std::lround(std::ceil(homes * (segments_[index].homes() * stride_ < kSmallSegmentBytes ? 2 : kGrowth)));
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
