#include "windlass/table.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/fail.hpp"
#include "ps/tables/calls.hpp"

namespace windlass {
namespace {

using detail::Call;
using detail::Enrolled;
using detail::RowBlock;

/// Calls `visit(value in the table, its place among the block's values)`.
template <typename T, typename Visitor>
void each_value(const RowBlock& block, const Visitor& visit) {
  const std::size_t length = block.run * block.width;
  for (std::size_t i = 0; i < block.entries; ++i) {
    T* values = static_cast<T*>(block.rows[i]);
    if (length == 1) {
      visit(*values, i);
    } else {
      for (std::size_t j = 0; j < length; ++j) visit(values[j], i * length + j);
    }
  }
}

template <typename T>
void pull_rows(const RowBlock& block) {
  each_value<T>(block, [outputs = static_cast<T*>(block.outputs)](T value, std::size_t at) { outputs[at] = value; });
}

template <typename T>
void increment_rows(const RowBlock& block) {
  each_value<T>(block,
                [inputs = static_cast<const T*>(block.inputs)](T& value, std::size_t at) { value += inputs[at]; });
}

template <typename T>
void overwrite_rows(const RowBlock& block) {
  each_value<T>(block,
                [inputs = static_cast<const T*>(block.inputs)](T& value, std::size_t at) { value = inputs[at]; });
}

template <typename T>
void add_products(const RowBlock& block) {
  double& sum = *static_cast<double*>(block.outputs);
  for (std::size_t i = 0; i < block.entries; ++i) {
    const auto* values = static_cast<const T*>(block.rows[i]);
    sum = std::inner_product(values, values + block.run * block.width, static_cast<const T*>(block.others[i]), sum,
                             std::plus{}, [](double a, double b) { return a * b; });
  }
}

std::string count_rows(const WholeShard& shard) { return std::to_string(shard.rows.size()); }

template <detail::Kernel Chosen>
Call change() {
  return {.function = Enrolled<Chosen>::kNumber, .changes = true};
}

/// The sum of `Term{}(value)` over all stored values.
template <typename T, typename Term>
double sum_of(const Table<T>& table, Term) {
  const auto add = [](double& sum, Key, std::span<const T> row) {
    for (const double value : row) sum += Term{}(value);
  };
  return table.reduce(0.0, add, std::plus{});
}

/// The largest `Term{}(value)`; a NaN if there is one, and 0 if there are no values.
template <typename T, typename Term>
double largest_of(const Table<T>& table, Term) {
  struct Largest {
    double value = 0;
    bool found = false;

    Largest with(const Largest& other) const {
      return !found || (other.found && (other.value > value || std::isnan(other.value))) ? other : *this;
    }
  };
  const auto look = [](Largest& largest, Key, std::span<const T> row) {
    for (const double value : row) largest = largest.with({Term{}(value), true});
  };
  return table.reduce(Largest{}, look, std::mem_fn(&Largest::with)).value;
}

void check_count(const TableShape& shape, std::size_t rows, std::size_t values) {
  if (values != rows * shape.width) refuse("{} rows of {} values were given {} values", rows, shape.width, values);
}

std::size_t dense_rows(const TableShape& shape) {
  if (shape.sparse()) refuse("a sparse table has no whole to pull or change: name keys, or ask for its entries");
  return shape.rows;
}

}  // namespace

template <typename T>
Table<T> Table<T>::duplicate() const {
  TableShape shape = handle_.shape();
  shape.random_range = 0;
  return Table({handle_.service(), shape});
}

template <typename T>
std::int64_t Table<T>::stored_rows() const {
  std::int64_t rows = 0;
  for (const auto& count : run_on_shards(handle_, Enrolled<count_rows>::kNumber, {}, false)) rows += std::stoll(count);
  return rows;
}

template <typename T>
Future<T> Table<T>::read(const Call& call, std::span<const Key> keys, std::int64_t outputs) const {
  if (outputs < 0) refuse("a function cannot make {} values for each key", outputs);
  auto values = std::make_shared<std::vector<T>>(keys.size() * outputs);
  return {Ticket(handle_.on_keys(call, keys, {}, {std::as_writable_bytes(std::span(*values)), values})), values};
}

template <typename T>
std::vector<T> Table<T>::pull(std::span<const Key> keys) const {
  return pull_async(keys).get();
}

template <typename T>
Future<T> Table<T>::pull_async(std::span<const Key> keys) const {
  return read({.function = Enrolled<pull_rows<T>>::kNumber}, keys, width());
}

template <typename T>
Ticket Table<T>::increment_async(std::span<const Key> keys, std::span<const T> values) {
  check_count(handle_.shape(), keys.size(), values.size());
  return Ticket(handle_.on_keys(change<increment_rows<T>>(), keys, std::as_bytes(values)));
}

template <typename T>
Ticket Table<T>::overwrite_async(std::span<const Key> keys, std::span<const T> values) {
  check_count(handle_.shape(), keys.size(), values.size());
  return Ticket(handle_.on_keys(change<overwrite_rows<T>>(), keys, std::as_bytes(values)));
}

template <typename T>
Future<T> Table<T>::pull_async() const {
  auto values = std::make_shared<std::vector<T>>(dense_rows(handle_.shape()) * width());
  const Call call{.function = Enrolled<pull_rows<T>>::kNumber};
  return {Ticket(call_on_all_rows(handle_, call, {}, {std::as_writable_bytes(std::span(*values)), values})), values};
}

template <typename T>
Ticket Table<T>::increment_async(std::span<const T> values) {
  check_count(handle_.shape(), dense_rows(handle_.shape()), values.size());
  return Ticket(call_on_all_rows(handle_, change<increment_rows<T>>(), std::as_bytes(values)));
}

template <typename T>
Ticket Table<T>::overwrite_async(std::span<const T> values) {
  check_count(handle_.shape(), dense_rows(handle_.shape()), values.size());
  return Ticket(call_on_all_rows(handle_, change<overwrite_rows<T>>(), std::as_bytes(values)));
}

template <typename T>
Entries<T> Table<T>::entries() const {
  std::vector<std::pair<Key, std::size_t>> order;
  std::vector<T> values;
  read_pages(handle_, [&](std::span<const Key> keys, std::span<const std::byte> rows) {
    for (const Key key : keys) order.emplace_back(key, order.size() * width());
    const auto* first = reinterpret_cast<const T*>(rows.data());
    values.insert(values.end(), first, first + keys.size() * width());
  });
  std::ranges::sort(order);
  Entries<T> sorted;
  sorted.keys.reserve(order.size());
  sorted.values.reserve(values.size());
  for (const auto& [key, at] : order) {
    sorted.keys.push_back(key);
    std::copy_n(&values[at], width(), std::back_inserter(sorted.values));
  }
  return sorted;
}

template <typename T>
void Table<T>::fill(T value) {
  map([](T, T filler) { return filler; }, value);
}

template <typename T>
void Table<T>::reset() {
  reset_shards(handle_);
}

template <typename T>
void Table<T>::scale(T factor) {
  map(std::multiplies<T>{}, factor);
}

template <typename T>
void Table<T>::shift(T amount) {
  map(std::plus<T>{}, amount);
}

template <typename T>
void Table<T>::copy(const Table& other) {
  zip(other, [](T, T theirs) { return theirs; });
}

template <typename T>
void Table<T>::axpy(T factor, const Table& other) {
  const auto function = [](T own, T theirs, T times) { return own + times * theirs; };
  using Kernels = detail::Kernels<T, decltype(function), T>;
  // Where the other table stores nothing it reads as zero, unless its rows start at random.
  const auto visit = other.handle_.shape().random_range == 0 ? detail::Visit::others : detail::Visit::both;
  Ticket(handle_.on_stored(Kernels::template change<Kernels::zip>(&other.handle_, visit, factor))).wait();
}

template <typename T>
void Table<T>::multiply(const Table& other) {
  zip(other, std::multiplies<T>{});
}

template <typename T>
void Table<T>::divide(const Table& other) {
  zip(other, [](T own, T theirs) { return own == 0 ? own : own / theirs; });
}

template <typename T>
double Table<T>::dot(const Table& other) const {
  const Call call{.function = Enrolled<add_products<T>>::kNumber, .other = &other.handle_};
  return detail::merged(handle_, call, 0.0, std::plus{});
}

template <typename T>
double Table<T>::sum() const {
  return sum_of(*this, [](double value) { return value; });
}

template <typename T>
double Table<T>::norm1() const {
  return sum_of(*this, [](double value) { return std::abs(value); });
}

template <typename T>
double Table<T>::norm2() const {
  return std::sqrt(sum_of(*this, [](double value) { return value * value; }));
}

template <typename T>
double Table<T>::norm_max() const {
  return largest_of(*this, [](double value) { return std::abs(value); });
}

template <typename T>
T Table<T>::min() const {
  return static_cast<T>(0 - largest_of(*this, std::negate<double>{}));
}

template <typename T>
T Table<T>::max() const {
  return static_cast<T>(largest_of(*this, [](double value) { return value; }));
}

template <typename T>
std::int64_t Table<T>::nnz() const {
  return std::llround(sum_of(*this, [](double value) { return value != 0 ? 1 : 0; }));
}

template class Table<float>;
template class Table<double>;

}  // namespace windlass
