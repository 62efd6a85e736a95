#include "checkpoint/part.hpp"

#include <fcntl.h>

#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "base/not_finite.hpp"
#include "checkpoint/checksum.hpp"
#include "checkpoint/hdf5_frame.hpp"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

using Kind = StoredItem::Kind;
using Type = FrameDataset::Type;

constexpr std::int64_t kBlockFloats = std::int64_t{1} << 17;  // stays in cache from the copy to the write

template <typename T, typename Byte>
std::span<T> view(std::span<Byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

std::size_t aligned(std::size_t bytes) { return (bytes + 63) / 64 * 64; }

/// Takes `count` values from the front of `room`.
template <typename T>
std::span<T> take(std::span<std::byte>& room, std::size_t count) {
  const auto taken = view<T>(room.first(count * sizeof(T)));
  room = room.subspan(aligned(taken.size_bytes()));
  return taken;
}

std::int64_t floats_in(const StoredItem& item) {
  std::int64_t count = 0;
  for (const Range range : item.ranges) count += range.size();
  return count;
}

void require_finite(bool finite, const StoredItem& item) {
  if (!finite) throw NotFinite(fmt::format("a value of '{}' is not finite", item.name));
}

/// Walks a table, and checks that it has as many rows as it said.
void walk_exactly(const StoredItem& table, const StateWriter::Walk& walk, const RowVisitor& visit) {
  std::int64_t left = table.size;
  walk([&](std::span<const std::uint64_t> keys, std::span<const std::byte> rows) {
    left -= std::ssize(keys);
    expect(left >= 0 && rows.size() == keys.size() * table.row.bytes(), "a table has the rows that it announced");
    visit(keys, rows);
  });
  expect(left == 0, "a table has the rows that it announced");
}

}  // namespace

/// Writes a file from front to back, so that one pass also gives its checksum.
class Part::Output {
 public:
  Output(const std::filesystem::path& path, const Hdf5Frame& frame)
      : file_(path, O_WRONLY | O_CREAT | O_EXCL), frame_(frame) {}

  /// Writes what the frame has before `offset`.
  void advance_to(std::int64_t offset) {
    expect(offset >= written_, "datasets do not overlap");
    std::string gap = frame_.image.substr(std::min<std::size_t>(written_, frame_.image.size()), offset - written_);
    gap.resize(offset - written_);
    put(gap);
  }

  void put(std::string_view bytes) {
    file_.write(bytes);
    checksum_.add(bytes);
    written_ += std::ssize(bytes);
  }

  void put_values(const Item& item) {
    std::vector<float> room(kBlockFloats);
    for (std::size_t i = 0; i < item.fetches.size(); ++i) {
      const Range range = item.stored.ranges[i];
      for (auto first = range.begin; first < range.end; first += kBlockFloats) {
        const auto block = std::span(room).first(std::min(kBlockFloats, range.end - first));
        item.fetches[i](first, block);
        require_finite(all_finite<float>(block), item.stored);
        put(bytes_of(block));
      }
    }
  }

  void put_keys(const Item& item) {
    walk_exactly(item.stored, item.walk, [&](auto keys, auto /*rows*/) { put(bytes_of(keys)); });
  }

  void put_rows(const Item& item) {
    walk_exactly(item.stored, item.walk, [&](auto /*keys*/, auto rows) {
      const bool doubles = item.stored.row.doubles;
      require_finite(doubles ? all_finite(view<const double>(rows)) : all_finite(view<const float>(rows)), item.stored);
      put(bytes_of(rows));
    });
  }

  std::string checksum() const { return checksum_.digits(); }

 private:
  storage::LocalFile file_;
  const Hdf5Frame& frame_;
  Checksum checksum_;
  std::int64_t written_ = 0;
};

void Part::piece(const std::string& name, std::int64_t size, Range range, Fetch fetch) {
  if (range.empty()) return;
  auto item = std::ranges::find(items_, name, [](const Item& each) { return each.stored.name; });
  if (item == items_.end()) item = items_.insert(item, {{.name = name, .size = size}});
  expect(item->stored.kind == Kind::pieces && item->stored.size == size && overlap(range, {0, size}) == range,
         "pieces of one name lie in one array");
  item->stored.ranges.push_back(range);
  item->fetches.push_back(std::move(fetch));
}

void Part::own_copy(const std::string& name, std::span<const float> values, double weight) {
  expect(worker_.has_value(), "only workers have copies of their own");
  if (values.empty()) return;
  const auto size = std::ssize(values);
  items_.push_back({{.name = name, .kind = Kind::copy, .size = size, .ranges = {{0, size}}, .weight = weight},
                    {fetch_from(values, 0)}});
}

void Part::rows(const std::string& name, RowType type, std::int64_t count, Walk walk) {
  items_.push_back(
      {.stored = {.name = name, .kind = Kind::table, .size = count, .row = type}, .walk = std::move(walk)});
}

std::size_t Part::bytes() const {
  std::size_t total = 0;
  for (const auto& [stored, fetches, walk] : items_) {
    for (const Range range : stored.ranges) total += aligned(range.size() * sizeof(float));
    if (walk) total += aligned(stored.size * sizeof(std::uint64_t)) + aligned(stored.size * stored.row.bytes());
  }
  return total;
}

void Part::copy_into(std::span<std::byte> room) {
  expect(room.size() >= bytes(), "there is room for a copy of the state");
  for (auto& [stored, fetches, walk] : items_) {
    for (std::size_t i = 0; i < fetches.size(); ++i) {
      const Range range = stored.ranges[i];
      const auto values = take<float>(room, range.size());
      fetches[i](range.begin, values);
      fetches[i] = fetch_from(values, range.begin);
    }
    if (!walk) continue;
    const auto all_keys = take<std::uint64_t>(room, stored.size);
    const auto all_rows = take<std::byte>(room, stored.size * stored.row.bytes());
    auto next_key = all_keys.begin();
    auto next_row = all_rows.begin();
    walk_exactly(stored, walk, [&](auto keys, auto rows) {
      next_key = std::copy(keys.begin(), keys.end(), next_key);
      next_row = std::copy(rows.begin(), rows.end(), next_row);
    });
    walk = [=](const RowVisitor& visit) { visit(all_keys, all_rows); };
  }
}

StoredFile Part::write(const std::string& location) const {
  // Each item is two datasets: what says where its values belong, and the values.
  std::vector<FrameDataset> datasets;
  for (const auto& [item, fetches, walk] : items_) {
    if (walk) {
      datasets.push_back({item.name + "/keys", Type::u64, {item.size}});
      datasets.push_back({item.name + "/rows", item.row.doubles ? Type::f64 : Type::f32, {item.size, item.row.width}});
    } else {
      datasets.push_back({item.name + "/ranges", Type::i64, {std::ssize(item.ranges), 2}});
      datasets.push_back({item.name + (item.kind == Kind::copy ? "/copy" : "/values"), Type::f32, {floats_in(item)}});
    }
  }
  const Hdf5Frame frame = make_hdf5_frame(datasets, kCheckpointFormat);
  std::map<std::int64_t, std::size_t> in_file_order;
  for (std::size_t i = 0; i < datasets.size(); ++i) {
    if (datasets[i].shape.front() > 0) in_file_order[frame.offsets[i]] = i;
  }

  StoredFile file{.name = storage::file_name(location), .bytes = frame.file_bytes, .worker = worker_};
  storage::Draft draft(location);
  {
    Output output(draft.path(), frame);
    for (const auto& [offset, index] : in_file_order) {
      const Item& item = items_[index / 2];
      output.advance_to(offset);
      if (index % 2 == 0) {
        item.walk ? output.put_keys(item) : output.put(bytes_of(item.stored.ranges));
      } else {
        item.walk ? output.put_rows(item) : output.put_values(item);
      }
    }
    output.advance_to(frame.file_bytes);
    file.checksum = output.checksum();
  }
  draft.publish();
  for (std::size_t i = 0; i < items_.size(); ++i) {
    StoredItem& stored = file.items.emplace_back(items_[i].stored);
    stored.keys_offset = frame.offsets[2 * i];
    stored.offset = frame.offsets[2 * i + 1];
  }
  return file;
}

}  // namespace windlass
