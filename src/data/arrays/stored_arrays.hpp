#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/range.hpp"
#include "data/dataset.hpp"
#include "data/file_rows.hpp"

namespace windlass::arrays {

/// A part of a sample: a range along each axis.
using Box = std::vector<Range>;

inline Box all_of(const Shape& shape) {
  Box box;
  for (const std::int64_t extent : shape) box.push_back({0, extent});
  return box;
}

/// Stands for a value that its file marks as missing. It is a NaN that no arithmetic makes.
inline constexpr std::uint32_t kMissingBits = 0x7fc1'2345;

inline bool is_missing(float value) { return std::bit_cast<std::uint32_t>(value) == kMissingBits; }

/// Calls `visit(offset)` with the start of each of the box's runs along the last axis, in a sample of this shape, in
/// order; or backwards along the other axes that are `flipped`, a bit for each.
template <typename Visit>
void for_each_run(const Shape& shape, const Box& box, std::uint64_t flipped, const Visit& visit, std::size_t axis = 0,
                  std::int64_t offset = 0) {
  if (axis + 1 >= box.size()) {
    visit(box.empty() ? 0 : offset * shape[axis] + box[axis].begin);
    return;
  }
  for (std::int64_t i = 0; i < box[axis].size(); ++i) {
    const std::int64_t index = (flipped >> axis & 1U) != 0 ? box[axis].end - 1 - i : box[axis].begin + i;
    for_each_run(shape, box, flipped, visit, axis + 1, offset * shape[axis] + index);
  }
}

/// The rows of some datasets as they are stored, but unpacked.
class StoredArrays : public Dataset {
 public:
  virtual const FileRows& file_rows() const = 0;
  virtual bool may_miss_values() const = 0;

  /// Fills `into` with a part of one field of a row, in that field's type.
  virtual void read_box(std::size_t field, std::int64_t row, const Box& box, std::byte* into) const = 0;

  /// The blocking of so many samples that each lie near the row of their number.
  virtual Blocking blocking_of(std::int64_t samples) const = 0;
};

/// Collective over `host`. With no names, takes all datasets that hold samples.
std::unique_ptr<StoredArrays> open_stored(const std::vector<std::string>& paths, std::vector<std::string> names,
                                          bool sample_per_file, HostGroup& host, const ReaderOptions& options);

}  // namespace windlass::arrays
