#pragma once

// How learners and exchanges hand their state to a checkpoint and take it back. Nothing here depends on the layout, so
// a run may continue on other ranks. Names are lower-case words with underscores, unique in the run.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "base/range.hpp"

namespace windlass {

/// The arrays that every dense exchange keeps, each laid out like the weight arena.
inline constexpr const char* kWeightsName = "weights";
inline constexpr const char* kHistoryName = "history";
inline constexpr const char* kSecondHistoryName = "second_history";

/// A net's running statistics and frozen parameters.
inline constexpr const char* kBuffersName = "buffers";

/// One thing that must stay the same for a run to continue, such as {"seed", "1"}. Both halves are shown to the user.
struct Setting {
  std::string name;
  std::string value;

  bool operator==(const Setting&) const = default;
};

/// The values that a sparse table keeps for each key: its weights, and their optimizer's history.
struct RowType {
  std::int64_t width = 1;
  bool doubles = false;

  std::size_t bytes() const { return static_cast<std::size_t>(width) * (doubles ? sizeof(double) : sizeof(float)); }
  bool operator==(const RowType&) const = default;
};

/// Takes some keys, and their rows one after another. Both are valid only during the call.
using RowVisitor = std::function<void(std::span<const std::uint64_t> keys, std::span<const std::byte> rows)>;

/// Collects what one rank saves. These calls only describe the state, and must be cheap. It is read after `save` has
/// returned, on the same thread and before the next step, so spans and functions must stay valid until then.
/// A checkpoint with a value that is not finite is never published.
class StateWriter {
 public:
  /// Copies the array's values from index `first` on.
  using Fetch = std::function<void(std::int64_t first, std::span<float> into)>;

  /// Shows every row once, some thousands at a time. It may be called twice, and must keep its order.
  using Walk = std::function<void(const RowVisitor&)>;

  virtual ~StateWriter() = default;

  /// A range that this rank owns of an array of `size` floats. All ranks' pieces together cover it exactly once.
  virtual void piece(const std::string& name, std::int64_t size, Range range, Fetch fetch) = 0;

  void piece(const std::string& name, std::int64_t size, std::int64_t first, std::span<const float> values) {
    piece(name, size, {first, first + std::ssize(values)}, fetch_from(values, first));
  }

  /// `values` start at the array's index `first`.
  static Fetch fetch_from(std::span<const float> values, std::int64_t first) {
    return [=](std::int64_t from, std::span<float> into) {
      std::ranges::copy(values.subspan(from - first, into.size()), into.begin());
    };
  }

  /// A whole array of which each worker keeps its own version, such as running statistics. The array's value is the
  /// mean of the versions, by `weight`.
  virtual void own_copy(const std::string& name, std::span<const float> values, double weight) = 0;

  /// The `count` rows that this rank owns of a sparse table.
  virtual void rows(const std::string& name, RowType type, std::int64_t count, Walk walk) = 0;
};

/// A whole checkpoint, of which any rank may read any part. A name that it lacks, or holds with another size or type,
/// is refused.
class SavedState {
 public:
  virtual ~SavedState() = default;

  /// The steps that the job had done.
  virtual std::int64_t step() const = 0;

  virtual bool has(const std::string& name) const = 0;

  /// An array's floats, or a table's rows over all ranks.
  virtual std::int64_t size(const std::string& name) const = 0;

  /// An array's values from index `first` on.
  virtual void read(const std::string& name, std::int64_t first, std::span<float> into) const = 0;

  /// This worker's own copy if there are as many workers as there were; otherwise the array's value.
  virtual void read_own(const std::string& name, std::span<float> into) const = 0;

  /// Shows all of a table's rows, in constant memory. Each owner keeps those that are now its own.
  virtual void read_rows(const std::string& name, RowType type, const RowVisitor& visit) const = 0;
};

}  // namespace windlass
