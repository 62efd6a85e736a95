#include "ps/tables/segment.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace windlass {
namespace {

constexpr double kMostLoad = 0.75;
constexpr std::size_t kBytesMovedAtOnce = std::size_t{64} << 10U;

}  // namespace

std::size_t Segment::collect(std::size_t index, std::size_t most, StoredRows& found) const {
  std::size_t count = found.entries;
  for (std::byte* at = slot(index); at < end_ && count < most; at += stride_, ++index) {
    found.keys[count] = key_in(at);
    found.rows[count] = at + sizeof(std::uint64_t);
    count += found.keys[count] != kFreeKey ? 1 : 0;  // no branch to mispredict
  }
  found.entries = count;
  return index;
}

// Homes keep their order and only move back. So from the back to the front, the rows after a free slot can be placed
// again without touching any before it.
void Segment::grow(std::size_t homes) {
  std::size_t end = slots();
  const auto room = static_cast<std::size_t>(kMostLoad * static_cast<double>(homes));
  memory_.grow((homes + std::min(room, 2 * kLongestSearch) + 1) * stride_);
  room_ = room;
  homes_ = homes;
  first_ = memory_.as().data();
  end_ = slot(std::max(end, homes));
  Pages aside;
  while (end > 0) {
    std::size_t begin = end - std::min(end, kBytesMovedAtOnce / stride_ + 1);
    while (begin > 0 && key_in(slot(begin - 1)) != kFreeKey) --begin;
    place_again(begin, end, aside);
    end = begin;
  }
}

void Segment::change_order() {
  multiplier_ = scrambled(multiplier_) | 1U;
  Pages aside;
  place_again(0, slots(), aside);
}

void Segment::place_again(std::size_t begin, std::size_t end, Pages& aside) {
  const std::size_t bytes = (end - begin) * stride_;
  if (aside.size() < bytes) aside = Pages(2 * bytes);
  std::memcpy(aside.as().data(), slot(begin), bytes);
  std::memset(slot(begin), 0, bytes);

  const std::byte* const last = first_ + memory_.size() - 2 * stride_;
  std::array<const std::byte*, kBlockRows> moving;
  for (auto left = aside.as().first(bytes); !left.empty();) {
    std::size_t count = 0;
    for (; !left.empty() && count < moving.size(); left = left.subspan(stride_)) {
      moving[count] = left.data();
      count += key_in(left.data()) != kFreeKey ? 1 : 0;
    }
    for (const std::byte* from : std::span(moving).first(count)) {
      std::byte* to = probe(home(scrambled(key_in(from))), kFreeKey);
      if (to >= end_) {
        expect(to <= last, "a segment's last slot stays free");
        end_ = to + stride_;
      }
      std::memcpy(to, from, stride_);
    }
  }
}

void Segment::clear() {
  if (std::exchange(used_, 0) > 0) std::fill(first_, end_, std::byte{});
}

}  // namespace windlass
