#pragma once

// How iterative_reduce.hpp moves values between workers. None of it is for users.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

#include "windlass/job.hpp"

namespace windlass::detail {

/// Makes room for so many bytes of a value, and returns it.
using Room = std::function<std::span<std::byte>(std::size_t bytes)>;

/// The first worker's `bytes` go into the others' rooms.
void broadcast_bytes(const Job& job, std::span<const std::byte> bytes, const Room& room);

/// The other workers' `bytes` go, in their order, into rooms of the first.
void gather_bytes(const Job& job, std::span<const std::byte> bytes, const Room& room);

template <typename Value>
inline constexpr bool kResizes = requires(Value value) { value.resize(0); };

template <typename Value>
auto elements_of(Value& value) {
  if constexpr (kResizes<std::remove_const_t<Value>>) {
    return std::span(value);
  } else {
    return std::span<Value>(&value, 1);
  }
}

template <typename Value>
std::span<std::byte> room_in(Value& value, std::size_t bytes) {
  using Element = decltype(elements_of(value))::value_type;
  static_assert(std::is_trivially_copyable_v<Element> && !std::is_pointer_v<Element> && !std::ranges::view<Element>,
                "this travels to another process: it must be plain data, or a vector or string of it");
  if constexpr (kResizes<Value>) value.resize(bytes / sizeof(Element));
  return std::as_writable_bytes(elements_of(value));
}

template <typename Value>
void share_first_workers(const Job& job, Value& value) {
  broadcast_bytes(job, std::as_bytes(elements_of(value)), [&](std::size_t bytes) { return room_in(value, bytes); });
}

template <typename Value>
std::vector<Value> gather_on_first_worker(const Job& job, Value own) {
  std::vector<Value> values;
  values.push_back(std::move(own));
  gather_bytes(job, std::as_bytes(elements_of(values.front())),
               [&](std::size_t bytes) { return room_in(values.emplace_back(), bytes); });
  return values;
}

}  // namespace windlass::detail
