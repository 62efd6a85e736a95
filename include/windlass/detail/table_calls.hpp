#pragma once

// What table.hpp's templates need of the library. None of it is for users.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <typeinfo>
#include <utility>
#include <vector>

namespace windlass {

class TableService;

namespace detail {

/// Some rows of a shard, for a kernel. Each entry is `run` rows with consecutive keys, side by side in memory.
struct RowBlock {
  std::size_t entries = 0;
  std::size_t run = 1;  // always 1 in a call by key
  const std::uint64_t* keys = nullptr;
  void* const* rows = nullptr;
  std::size_t width = 0;
  void* const* others = nullptr;  // the same rows of a second table
  std::size_t other_width = 0;
  const void* inputs = nullptr;
  std::size_t input_width = 0;
  void* outputs = nullptr;  // in a call on stored rows: the shard's result so far
  std::size_t output_width = 0;
  const std::byte* arguments = nullptr;
};

using Kernel = void (*)(const RowBlock&);

/// Gives a function a number that is the same in every process of one program.
std::uint64_t enrol(const char* name, Kernel kernel);

/// Static initialisation enrols a function on every rank, also on those that never reach the code that calls it.
template <auto Function>
struct Enrolled {
  static inline const std::uint64_t kNumber = enrol(typeid(Enrolled).name(), Function);
};

struct TableShape {
  static constexpr std::int64_t kSparse = -1;

  std::int64_t rows = kSparse;
  std::int64_t width = 1;
  std::int64_t value_bytes = sizeof(float);
  double random_range = 0;
  std::int64_t zero_columns = 0;  // the last so many start at zero all the same
  std::uint64_t seed = 0;
  std::int32_t staleness = 0;
  bool repeatable = false;

  bool sparse() const { return rows == kSparse; }
  std::size_t row_bytes() const { return static_cast<std::size_t>(width * value_bytes); }
  bool operator==(const TableShape&) const = default;
};

class TableHandle;

/// Which rows a call without keys visits.
enum class Visit : std::uint8_t { own, others, both, others_then_reset };

struct Call {
  std::uint64_t function = 0;
  std::vector<std::byte> arguments;
  bool changes = false;
  const TableHandle* other = nullptr;
  Visit visit = Visit::own;
};

/// Where a call's results go, and what keeps that memory alive.
struct Outputs {
  std::span<std::byte> bytes;
  std::shared_ptr<void> owner;
};

struct PendingCall;
bool has_ended(PendingCall& call);
void wait_for(PendingCall& call);

/// One worker's hold on a table.
class TableHandle {
 public:
  TableHandle(TableService& service, const TableShape& shape);
  ~TableHandle();
  TableHandle(TableHandle&& other) noexcept
      : service_(std::exchange(other.service_, nullptr)), number_(other.number_), shape_(other.shape_) {}
  TableHandle& operator=(TableHandle&& other) noexcept {
    std::swap(service_, other.service_);
    std::swap(number_, other.number_);
    std::swap(shape_, other.shape_);
    return *this;
  }

  TableService& service() const;
  std::uint64_t number() const { return number_; }
  const TableShape& shape() const { return shape_; }

  /// Each key has an equal part of the inputs and of the outputs.
  std::shared_ptr<PendingCall> on_keys(const Call& call, std::span<const std::uint64_t> keys,
                                       std::span<const std::byte> inputs, Outputs outputs = {}) const;

  std::shared_ptr<PendingCall> on_stored(const Call& call) const;

  /// The shards' results, one after another.
  std::vector<std::byte> fold(const Call& call, std::span<const std::byte> neutral) const;

 private:
  TableService* service_;
  std::uint64_t number_ = 0;
  TableShape shape_;
};

}  // namespace detail
}  // namespace windlass
