#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "windlass/detail/table_calls.hpp"

namespace windlass {

class Job;

using Key = std::uint64_t;

inline constexpr int kAsynchronous = std::numeric_limits<int>::max();

struct TableOptions {
  /// Values in a row: 1 for a vector.
  std::int64_t width = 1;

  /// A worker's calls at clock c wait until all workers have reached c - staleness, and so see all that they did
  /// before. 0 is BSP, more is SSP, and kAsynchronous is ASP.
  int staleness = 0;

  /// BSP that repeats bit for bit: changes stay with the worker until `advance_clock`, and are then applied worker by
  /// worker. All reads of one clock see the same table, without even the reader's own changes of that clock.
  bool repeatable = false;

  /// Values start uniform within plus or minus this, as a function of the seed, the key and the column alone.
  double random_range = 0;
  std::uint64_t seed = 1;
};

/// Ends this worker's clock, for all tables. It waits only while megabytes of its calls are still unanswered.
void advance_clock(Job& job);

/// Collective over the workers. Advances the clock, and returns once every call of every worker has taken effect.
void synchronize_tables(Job& job);

/// A call that is under way. It goes on if this is dropped, and a later call then throws its error.
class Ticket {
 public:
  explicit Ticket(std::shared_ptr<detail::PendingCall> call) : call_(std::move(call)) {}

  bool ready() const { return detail::has_ended(*call_); }
  void wait() const { detail::wait_for(*call_); }

 private:
  std::shared_ptr<detail::PendingCall> call_;
};

/// A read that is under way.
template <typename T>
class Future : public Ticket {
 public:
  Future(Ticket ticket, std::shared_ptr<std::vector<T>> values)
      : Ticket(std::move(ticket)), values_(std::move(values)) {}

  /// Waits, and hands the values over.
  std::vector<T> get() {
    wait();
    return std::move(*values_);
  }

 private:
  std::shared_ptr<std::vector<T>> values_;
};

/// Rows and their keys.
template <typename T>
struct Entries {
  std::vector<Key> keys;
  std::vector<T> values;
};

/// A vector or matrix of float or double whose rows are spread over the servers, or without any over the workers.
///
/// Making, duplicating and destroying a table are collective over the workers, in one order, and do not wait. All other
/// calls are one worker's own, and take effect in the order in which it makes them. They return once they have, except
/// those that give a Ticket, which have copied their arguments. Values lie row after row; keys may repeat.
/// Servers need make no calls, and only workers may use a table.
template <typename T>
class Table {
 public:
  /// Has the keys 0 to `rows` - 1.
  static Table dense(Job& job, std::int64_t rows, const TableOptions& options = {});

  /// Has all keys, and stores the rows that have been changed. Calls without keys concern the stored rows.
  static Table sparse(Job& job, const TableOptions& options = {});

  /// A new table of this shape, all zeros as in Angel. Its rows lie with this one's.
  Table duplicate() const;

  std::int64_t width() const { return handle_.shape().width; }
  std::int64_t stored_rows() const;

  // By key, or for one row.
  std::vector<T> pull(std::span<const Key> keys) const;
  std::vector<T> pull_row(Key key) const { return pull({&key, 1}); }
  void increment(std::span<const Key> keys, std::span<const T> values) { increment_async(keys, values).wait(); }
  void increment_row(Key key, std::span<const T> values) { increment({&key, 1}, values); }
  void overwrite(std::span<const Key> keys, std::span<const T> values) { overwrite_async(keys, values).wait(); }
  void overwrite_row(Key key, std::span<const T> values) { overwrite({&key, 1}, values); }
  Future<T> pull_async(std::span<const Key> keys) const;
  Ticket increment_async(std::span<const Key> keys, std::span<const T> values);
  Ticket overwrite_async(std::span<const Key> keys, std::span<const T> values);

  // All of a dense table.
  std::vector<T> pull() const { return pull_async().get(); }
  void increment(std::span<const T> values) { increment_async(values).wait(); }
  void overwrite(std::span<const T> values) { overwrite_async(values).wait(); }
  Future<T> pull_async() const;
  Ticket increment_async(std::span<const T> values);
  Ticket overwrite_async(std::span<const T> values);

  /// All stored rows of any table, in the order of their keys.
  Entries<T> entries() const;

  // These run where the rows live. `other` has this table's shape; the rows that it stores become stored here too.
  void fill(T value);
  void reset();  // to how it was made: a sparse table gives its memory back
  void scale(T factor);
  void shift(T amount);
  void copy(const Table& other);
  void axpy(T factor, const Table& other);  // adds `factor` times `other`
  void add(const Table& other) { axpy(1, other); }
  void subtract(const Table& other) { axpy(-1, other); }
  void multiply(const Table& other);
  void divide(const Table& other);  // a zero stays zero

  // Over all stored values, summed in double. The extremes of no values are 0.
  double dot(const Table& other) const;
  double sum() const;
  double norm1() const;
  double norm2() const;
  double norm_max() const;
  T min() const;
  T max() const;
  std::int64_t nnz() const;

  // Your own functions, which run where the rows live. Each is a lambda that captures nothing: what it needs travels as
  // `arguments`, plain data without pointers, and follows its other parameters. What it throws is thrown by the call.

  /// Element-wise maths: each stored value becomes `function(value, arguments...)`.
  template <typename Function, typename... Arguments>
  void map(Function function, const Arguments&... arguments);

  /// Likewise `function(value, other's value, arguments...)`.
  template <typename Function, typename... Arguments>
  void zip(const Table& other, Function function, const Arguments&... arguments);

  /// `function(Key, std::span<T> row, arguments...)` for each stored row.
  template <typename Function, typename... Arguments>
  void update_all(Function function, const Arguments&... arguments);

  /// `function(Key, std::span<T> row, std::span<const T> input, arguments...)` for each key, with an equal part of
  /// `inputs`: an optimizer's step, for instance.
  template <typename Function, typename... Arguments>
  Ticket update(std::span<const Key> keys, std::span<const T> inputs, Function function, const Arguments&... arguments);

  /// The same with the rows that `sums` stores as the inputs, which it then resets. `sums` may have any width.
  template <typename Function, typename... Arguments>
  Ticket absorb(Table& sums, Function function, const Arguments&... arguments);

  /// `function(Key, std::span<const T> row, std::span<T> output, arguments...)` makes `outputs` values for each key.
  template <typename Function, typename... Arguments>
  Future<T> get(std::span<const Key> keys, std::int64_t outputs, Function function,
                const Arguments&... arguments) const;

  /// Each shard starts from `neutral` and calls `function(Result&, Key, std::span<const T> row, arguments...)` for each
  /// stored row. Here, `merge(Result, Result)` then combines the shards' results in order.
  template <typename Result, typename Function, typename Merge, typename... Arguments>
  Result reduce(const Result& neutral, Function function, Merge merge, const Arguments&... arguments) const;

  /// Makes a new folder, into which each shard writes its part as HDF5.
  void save(const std::string& folder) const;

  /// Replaces the contents by those of a table of this shape, saved on any layout.
  void load(const std::string& folder);

  // For Windlass's own code.
  explicit Table(detail::TableHandle handle) : handle_(std::move(handle)) {}
  const detail::TableHandle& handle() const { return handle_; }

 private:
  Future<T> read(const detail::Call& call, std::span<const Key> keys, std::int64_t outputs) const;

  detail::TableHandle handle_;
};

extern template class Table<float>;
extern template class Table<double>;

}  // namespace windlass

#include "windlass/detail/table_functions.hpp"
