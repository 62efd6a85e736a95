#pragma once

// A worker sends an owner requests. The owner takes each worker's in order, as the clocks allow, and replies to each.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/portable.hpp"
#include "cluster/pipes.hpp"
#include "ps/tables/row_store.hpp"

namespace windlass {

/// The most that a request or a reply holds, unless one row is more.
inline constexpr std::size_t kMessageBytes = std::size_t{128} << 10U;

enum class MessageKind : std::uint8_t {
  reply,
  create,  // the arguments are the shape
  drop,    // a table ends when all workers have dropped it
  reset,
  on_keys,
  on_range,   // of a dense table, from `first` on
  on_stored,  // the inputs are the result that the shard starts from
  on_shard,   // runs a ShardTask
  page,       // replies with a cursor, keys and rows; `first` is the last cursor. Changes wait for the last page
  tick,       // ends the worker's clock
  leave,
};

/// Followed by the arguments, the keys and the inputs.
struct Request {
  MessageKind kind = MessageKind::tick;
  bool changes = false;
  bool in_turn = false;  // waits until all workers are ending this clock, and those before this one have
  detail::Visit visit = detail::Visit::own;
  std::uint64_t table = 0;
  std::uint64_t other = 0;  // tables are numbered from 1
  std::uint64_t function = 0;
  std::uint64_t first = 0;
  std::size_t rows = 0;
  std::size_t argument_bytes = 0;
  std::size_t input_bytes = 0;  // of all rows
  std::size_t output_bytes = 0;

  std::size_t keys_at() const { return sizeof(Request) + round_up(argument_bytes, sizeof(std::uint64_t)); }
  std::size_t inputs_at() const {
    return keys_at() + (kind == MessageKind::on_keys ? rows * sizeof(std::uint64_t) : 0);
  }
};

/// Followed by the outputs, or after a failure by its message.
struct alignas(8) Reply {
  MessageKind kind = MessageKind::reply;
  int failure_status = 0;
};

template <typename T>
T* part_of(const Message& message, std::size_t offset = 0) {
  return reinterpret_cast<T*>(message.bytes().data() + offset);
}

/// All of one shard, for work that is no kernel, such as saving it.
struct WholeShard {
  RowStore& rows;
  const TableShape& shape;
  int owner;
  int owners;
  std::string_view arguments;
  const std::function<void()>& show_progress;  // to call now and then during long work
};

/// Returns the shard's answer. It is named by `detail::Enrolled<task>::kNumber`.
using ShardTask = std::string (*)(const WholeShard&);

/// Found for `detail::Enrolled` by its parameter.
std::uint64_t enrol(const char* name, ShardTask task);

detail::Kernel kernel_numbered(std::uint64_t number);
ShardTask task_numbered(std::uint64_t number);

}  // namespace windlass
