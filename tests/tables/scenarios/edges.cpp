#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <numeric>

#include "tables/scenarios/scenarios.hpp"

namespace windlass::scenarios {
namespace {

std::vector<Key> spread_keys(std::size_t count) {
  std::vector<Key> keys(count);
  for (std::size_t i = 0; i < count; ++i) keys[i] = i << 20U;
  return keys;
}

template <typename Error = InputError>
void require_error(const std::function<void()>& call, const std::string& part,
                   std::source_location at = std::source_location::current()) {
  std::string message = "no error";
  try {
    call();
  } catch (const Error& error) {
    message = error.what();
  }
  require(message.find(part) != std::string::npos, fmt::format("'{}' says '{}'", message, part), at);
}

void check_refusals(Job& job) {
  auto dense = Table<float>::dense(job, 10, {.width = 2});
  auto sparse = Table<float>::sparse(job, {.width = 2});
  const std::vector<Key> keys{3, 10};
  const std::vector<float> four(4, 1);
  require_error([&] { Table<float>::dense(job, -1); }, "cannot have -1 rows");
  require_error([&] { Table<float>::sparse(job, {.width = 0}); }, "not 0");
  require_error([&] { Table<float>::dense(job, std::int64_t{1} << 62); }, "make it sparse");
  require_error([&] { Table<float>::sparse(job, {.staleness = -1}); }, "kAsynchronous");
  require_error([&] { dense.increment(keys, four); }, "key 10 is beyond a dense table of 10 rows");
  require_error([&] { sparse.increment_row(1, four); }, "1 rows of 2 values were given 4");
  require_error([&] { sparse.update(keys, std::vector<float>(3), [](Key, auto, auto) {}); }, "do not divide");
  require_error([&] { sparse.pull(); }, "name keys");
  require_error([&] { dense.add(sparse); }, "do not match");
  const auto fail = [](float) -> float { throw std::domain_error("my own"); };
  require_error<std::runtime_error>([&] { dense.map(fail); }, "my own");
  require(dense.norm1() == 0 && sparse.stored_rows() == 0, "a refused call changes nothing");
  require(Table<double>::dense(job, 0).pull().empty(), "an empty table is one");
}

void check_random_rows(Job& job) {
  const TableOptions options{.width = 8, .random_range = 0.5, .seed = 9};
  auto dense = Table<float>::dense(job, 600, options);
  auto sparse = Table<float>::sparse(job, options);
  std::vector<Key> keys(600);
  std::iota(keys.begin(), keys.end(), 0);
  const auto values = dense.pull();
  require(sparse.pull(keys) == values && sparse.stored_rows() == 0, "rows start alike, stored or not");
  require(dense.min() < -0.49F && dense.norm_max() <= 0.5 && std::abs(dense.sum()) < 100, "they are spread evenly");
  require(dense.duplicate().nnz() == 0, "a duplicate is zeros");
  advance_clock(job);
  sparse.increment(keys, std::vector<float>(values.size()));
  require(sparse.entries().values == values, "a row is stored as it read");
}

/// Measured where the shard of key 0 lives.
double resident_mib(const Table<float>& probe) {
  const auto measure = [](Key, std::span<const float>, std::span<float> output) {
    long pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    output[0] = static_cast<float>(pages * sysconf(_SC_PAGESIZE)) / (1 << 20);
  };
  return probe.get(std::vector<Key>{0}, 1, measure).get()[0];
}

// Each owner would leak 4 MiB a round. A sanitizer holds freed messages back, but no table's memory.
void check_dropping(Job& job) {
  const auto probe = Table<float>::dense(job, 1);
  const int owners = job.servers() > 0 ? job.servers() : job.workers();
  const auto keys = spread_keys(16 * static_cast<std::size_t>(owners));
  const double before = resident_mib(probe);
  for (int round = 0; round < 30; ++round) {
    auto dense = Table<float>::dense(job, std::int64_t{owners} << 19);
    auto sparse = Table<float>::sparse(job, {.width = 1 << 15});
    if (job.is_first_worker()) {
      dense.fill(1);
      sparse.update(keys, {}, [](Key, std::span<float> row, auto) { std::ranges::fill(row, 1); });
    }
    synchronize_tables(job);
  }
  synchronize_tables(job);
  require(resident_mib(probe) - before < 20, "dropped tables give their memory back");
}

void check_bad_files(Job& job, const std::string& folder) {
  auto table = Table<float>::sparse(job);
  auto wide = Table<float>::sparse(job, {.width = 2});
  auto dense = Table<float>::dense(job, 500);
  if (job.is_first_worker()) {
    table.increment(spread_keys(500), std::vector<float>(500, 2));
    table.save(folder);
    require_error([&] { table.save(folder); }, "replaces nothing");
    require_error([&] { wide.load(folder); }, "rows of 1 floats, but the table's are of 2 floats");
    require_error([&] { dense.load(folder); }, "beyond a dense table");
    require_error([&] { table.load(folder + "/none"); }, "is no saved table");
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      if (file.path().extension() == ".h5") std::filesystem::resize_file(file, file.file_size() - 1);
    }
    require_error([&] { table.load(folder); }, ".h5: is damaged");
    require(table.sum() == 1000, "a failed load costs nothing");
  }
  synchronize_tables(job);
}

}  // namespace

void check_edges(Job& job, const std::string& folder) {
  check_refusals(job);
  check_random_rows(job);
  check_dropping(job);
  check_bad_files(job, folder + "/bad");
}

void check_loading(Job& job, const std::string& folder) {
  auto table = Table<double>::sparse(job);
  const auto keys = spread_keys(3000);
  const std::vector<double> values(keys.begin(), keys.end());
  if (job.is_first_worker() && std::filesystem::exists(folder)) {
    table.load(folder);
  } else if (job.is_first_worker()) {
    table.overwrite(keys, values);
    table.save(folder);
  }
  advance_clock(job);
  require(table.pull(keys) == values && table.stored_rows() == 3000, "a table loads on any layout");
}

}  // namespace windlass::scenarios
