#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <fstream>
#include <map>
#include <numeric>

#include "ps/tables/row_store.hpp"

namespace windlass {
namespace {

using Keys = std::vector<std::uint64_t>;

void add_one(RowStore& store, std::span<const std::uint64_t> keys) {
  std::array<void*, kBlockRows> rows{};
  for (std::size_t at = 0; at < keys.size(); at += kBlockRows) {
    const auto block = keys.subspan(at, std::min(kBlockRows, keys.size() - at));
    store.insert(block, rows.data());
    for (std::size_t i = 0; i < block.size(); ++i) ++*static_cast<float*>(rows[i]);
  }
}

RC_GTEST_PROP(SparseStore, CountsKeysAsAMapDoes, (const std::vector<Keys>& batches, std::uint64_t absent)) {
  const TableShape shape{.width = *rc::gen::element(1, 3, 700)};
  const auto store = make_sparse_store(shape, absent);
  std::map<std::uint64_t, float> model;
  for (const Keys& keys : batches) {
    if (keys.size() % 16 == 1) {
      store->reset_for_reuse();
      model.clear();
    }
    add_one(*store, keys);
    for (const auto key : keys) ++model[key];
  }
  RC_ASSERT(store->size() == std::ssize(model));
  void* row = nullptr;
  store->find({&absent, 1}, &row);
  RC_ASSERT((row != nullptr) == model.contains(absent));

  const auto most = *rc::gen::element<std::size_t>(1, 7, 10000);
  std::map<std::uint64_t, float> visited;
  StoredRows found;
  for (std::uint64_t cursor = 0; store->next(cursor, most, found), found.entries > 0;) {
    RC_ASSERT(found.entries <= most);
    for (std::size_t i = 0; i < found.entries; ++i) visited[found.keys[i]] += *static_cast<float*>(found.rows[i]);
  }
  RC_ASSERT(visited == model);
}

// Without a change of order, this takes time that grows with the square of the keys.
TEST(SparseStore, TakesKeysInTheOrderOfAStoreLikeItself) {
  Keys keys(2000000);
  std::iota(keys.begin(), keys.end(), 0);
  const auto first = make_sparse_store({}, 1);
  add_one(*first, keys);
  std::vector<float> rows(keys.size());
  std::uint64_t cursor = 0;
  copy_rows(*first, {}, cursor, keys.size(), keys.data(), std::as_writable_bytes(std::span(rows)).data());
  const auto second = make_sparse_store({}, 1);
  add_one(*second, keys);
  EXPECT_EQ(second->size(), std::ssize(keys));
}

// The first width makes a segment grow by remapping, and the second makes it move a few rows at a time.
TEST(SparseStore, KeepsEveryRowAsItGrows) {
  for (const auto& [width, count] : {std::pair{1, 4000000}, {5000, 3000}}) {
    const TableShape shape{.width = width};
    const auto store = make_sparse_store(shape, 1);
    Keys keys(count);
    std::iota(keys.begin(), keys.end(), 0);
    std::array<void*, kBlockRows> rows{};
    const auto last_of = [&](std::size_t i) -> float& { return static_cast<float*>(rows.at(i))[shape.width - 1]; };
    for (const bool storing : {true, false}) {
      for (std::size_t first = 0; first < keys.size(); first += kBlockRows) {
        const auto block = std::span(keys).subspan(first, std::min(kBlockRows, keys.size() - first));
        storing ? store->insert(block, rows.data()) : store->find(block, rows.data());
        for (std::size_t i = 0; i < block.size(); ++i) {
          if (storing) last_of(i) += static_cast<float>(block[i]);
          ASSERT_TRUE(rows.at(i) != nullptr && last_of(i) == static_cast<float>(block[i])) << block[i];
        }
      }
    }
    EXPECT_EQ(store->size(), count);
  }
}

double status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  double kib = 0;
  status >> kib;
  return kib * 1024;
}

TEST(SparseStore, NeverTakesTwiceTheBytesOfItsKeysAndRows) {
  const auto store = make_sparse_store({.width = 2}, 1);
  Keys keys(50000);
  std::ofstream("/proc/self/clear_refs") << 5;  // forgets the peak so far
  const double before = status_bytes("VmRSS:");
  while (store->size() < 7000000) {
    std::iota(keys.begin(), keys.end(), store->size());
    add_one(*store, keys);
    if (store->size() < 4000000) continue;
    ASSERT_LT(status_bytes("VmHWM:") - before, 2.0 * 16 * static_cast<double>(store->size())) << store->size();
  }
}

}  // namespace
}  // namespace windlass
