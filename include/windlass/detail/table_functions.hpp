#pragma once

// How users' functions become kernels that the shards can run. Included by table.hpp.

#include <array>
#include <bit>
#include <cstring>
#include <tuple>
#include <type_traits>

#include "windlass/table.hpp"

namespace windlass {
namespace detail {

template <typename Value>
inline constexpr bool kPlain =
    std::is_trivially_copyable_v<Value> && !std::is_pointer_v<std::decay_t<Value>> && !requires(Value value) {
      requires std::is_pointer_v<decltype(value.data())> && !requires { sizeof(std::tuple_size<Value>); };  // a view
    };

template <typename Value>
Value take(const std::byte*& from) {
  std::array<std::byte, sizeof(Value)> bytes;
  std::memcpy(bytes.data(), from, sizeof(Value));
  from += sizeof(Value);
  return std::bit_cast<Value>(bytes);
}

/// The kernels of one function, whose last parameters are `Arguments`.
template <typename T, typename Function, typename... Arguments>
struct Kernels {
  static_assert(std::is_empty_v<Function>, "this runs in another process: capture nothing, and pass arguments instead");
  static_assert((kPlain<Arguments> && ...), "arguments travel to another process: they must be plain data");

  template <Kernel Chosen>
  static Call call(const Arguments&... arguments) {
    Call made{Enrolled<Chosen>::kNumber, std::vector<std::byte>((sizeof(Arguments) + ... + 0))};
    [[maybe_unused]] std::byte* to = made.arguments.data();
    (std::memcpy(std::exchange(to, to + sizeof(Arguments)), &arguments, sizeof(Arguments)), ...);
    return made;
  }

  template <Kernel Chosen>
  static Call change(const TableHandle* other, Visit visit, const Arguments&... arguments) {
    Call made = call<Chosen>(arguments...);
    made.changes = true;
    made.other = other;
    made.visit = visit;
    return made;
  }

  static auto bound(const RowBlock& block) {
    [[maybe_unused]] const std::byte* from = block.arguments;
    return [arguments = std::tuple<Arguments...>{take<Arguments>(from)...}](auto&&... first) {
      return std::apply([&](const auto&... last) { return Function{}(first..., last...); }, arguments);
    };
  }

  /// Calls `visit(entry, place in its run, row)`.
  template <typename Value, typename Visitor>
  static void each_row(const RowBlock& block, const Visitor& visit) {
    for (std::size_t i = 0; i < block.entries; ++i) {
      for (std::size_t r = 0; r < block.run; ++r) {
        visit(i, r, std::span(static_cast<Value*>(block.rows[i]) + r * block.width, block.width));
      }
    }
  }

  static void map(const RowBlock& block) {
    const auto function = bound(block);
    for (std::size_t i = 0; i < block.entries; ++i) {
      for (T& value : std::span(static_cast<T*>(block.rows[i]), block.run * block.width)) {
        value = static_cast<T>(function(T{value}));
      }
    }
  }

  static void zip(const RowBlock& block) {
    const auto function = bound(block);
    for (std::size_t i = 0; i < block.entries; ++i) {
      const T* other = static_cast<const T*>(block.others[i]);
      for (T& value : std::span(static_cast<T*>(block.rows[i]), block.run * block.width)) {
        value = static_cast<T>(function(T{value}, *other++));
      }
    }
  }

  static void update_all(const RowBlock& block) {
    const auto function = bound(block);
    each_row<T>(block, [&](std::size_t i, std::size_t r, auto row) { function(block.keys[i] + r, row); });
  }

  static void update(const RowBlock& block) {
    const auto function = bound(block);
    const T* input = static_cast<const T*>(block.inputs);
    for (std::size_t i = 0; i < block.entries; ++i, input += block.input_width) {
      function(block.keys[i], std::span(static_cast<T*>(block.rows[i]), block.width),
               std::span(input, block.input_width));
    }
  }

  static void absorb(const RowBlock& block) {
    const auto function = bound(block);
    each_row<T>(block, [&](std::size_t i, std::size_t r, auto row) {
      const T* input = static_cast<const T*>(block.others[i]) + r * block.other_width;
      function(block.keys[i] + r, row, std::span(input, block.other_width));
    });
  }

  static void get(const RowBlock& block) {
    const auto function = bound(block);
    T* output = static_cast<T*>(block.outputs);
    for (std::size_t i = 0; i < block.entries; ++i, output += block.output_width) {
      function(block.keys[i], std::span(static_cast<const T*>(block.rows[i]), block.width),
               std::span(output, block.output_width));
    }
  }

  template <typename Result>
  static void reduce(const RowBlock& block) {
    const auto function = bound(block);
    const auto* from = static_cast<const std::byte*>(block.outputs);
    auto result = take<Result>(from);
    each_row<const T>(block, [&](std::size_t i, std::size_t r, auto row) { function(result, block.keys[i] + r, row); });
    std::memcpy(block.outputs, &result, sizeof(Result));
  }
};

template <typename Result, typename Merge>
Result merged(const TableHandle& table, const Call& call, const Result& neutral, Merge merge) {
  static_assert(kPlain<Result>, "results travel between processes: they must be plain data");
  const std::vector<std::byte> results = table.fold(call, std::as_bytes(std::span(&neutral, 1)));
  const std::byte* from = results.data();
  auto result = take<Result>(from);
  while (from != results.data() + results.size()) result = merge(result, take<Result>(from));
  return result;
}

}  // namespace detail

template <typename T>
template <typename Function, typename... Arguments>
void Table<T>::map(Function, const Arguments&... arguments) {
  using Kernels = detail::Kernels<T, Function, Arguments...>;
  Ticket(handle_.on_stored(Kernels::template change<Kernels::map>(nullptr, detail::Visit::own, arguments...))).wait();
}

template <typename T>
template <typename Function, typename... Arguments>
void Table<T>::zip(const Table& other, Function, const Arguments&... arguments) {
  using Kernels = detail::Kernels<T, Function, Arguments...>;
  const auto call = Kernels::template change<Kernels::zip>(&other.handle_, detail::Visit::both, arguments...);
  Ticket(handle_.on_stored(call)).wait();
}

template <typename T>
template <typename Function, typename... Arguments>
void Table<T>::update_all(Function, const Arguments&... arguments) {
  using Kernels = detail::Kernels<T, Function, Arguments...>;
  const auto call = Kernels::template change<Kernels::update_all>(nullptr, detail::Visit::own, arguments...);
  Ticket(handle_.on_stored(call)).wait();
}

template <typename T>
template <typename Function, typename... Arguments>
Ticket Table<T>::update(std::span<const Key> keys, std::span<const T> inputs, Function, const Arguments&... arguments) {
  using Kernels = detail::Kernels<T, Function, Arguments...>;
  const auto call = Kernels::template change<Kernels::update>(nullptr, detail::Visit::own, arguments...);
  return Ticket(handle_.on_keys(call, keys, std::as_bytes(inputs)));
}

template <typename T>
template <typename Function, typename... Arguments>
Ticket Table<T>::absorb(Table& sums, Function, const Arguments&... arguments) {
  using Kernels = detail::Kernels<T, Function, Arguments...>;
  constexpr auto kVisit = detail::Visit::others_then_reset;
  return Ticket(handle_.on_stored(Kernels::template change<Kernels::absorb>(&sums.handle_, kVisit, arguments...)));
}

template <typename T>
template <typename Function, typename... Arguments>
Future<T> Table<T>::get(std::span<const Key> keys, std::int64_t outputs, Function,
                        const Arguments&... arguments) const {
  using Kernels = detail::Kernels<T, Function, Arguments...>;
  return read(Kernels::template call<Kernels::get>(arguments...), keys, outputs);
}

template <typename T>
template <typename Result, typename Function, typename Merge, typename... Arguments>
Result Table<T>::reduce(const Result& neutral, Function, Merge merge, const Arguments&... arguments) const {
  using Kernels = detail::Kernels<T, Function, Arguments...>;
  return detail::merged(handle_, Kernels::template call<Kernels::template reduce<Result>>(arguments...), neutral,
                        merge);
}

}  // namespace windlass
