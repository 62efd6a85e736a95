// bench_parse_text [ROWS]: rows a second on one core from LIBSVM text of 39 features a row, beside the C library's
// strtoull and strtof on the same text.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <numeric>

#include "base/fail.hpp"
#include "data/sample_order.hpp"
#include "data/sparse_text.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kBatch = 1024;
constexpr int kFeatures = 39;

struct Workload {
  const char* name;
  unsigned key_bits;
  int real_values;  // in a row; the others are 1
};

std::string make_text(const Workload& workload, std::int64_t rows) {
  std::string text;
  for (std::int64_t row = 0; row < rows; ++row) {
    const RandomKey key = RandomKey{1}.fork(row);
    text += key.below(4, kFeatures) == 0 ? '1' : '0';
    for (int feature = 0; feature < kFeatures; ++feature) {
      fmt::format_to(std::back_inserter(text), " {}:{:.4g}", key.draw(feature) >> (64 - workload.key_bits),
                     feature < workload.real_values ? key.unit(feature) : 1);
    }
    text += '\n';
  }
  return text;
}

/// Equal for equal rows in any order.
std::uint64_t checksum(const SparseRows& rows) {
  std::uint64_t sum = std::reduce(rows.keys.begin(), rows.keys.end());
  for (const float value : rows.values) sum += std::bit_cast<std::uint32_t>(value);
  return sum + std::ranges::count(rows.labels, 1.0F);
}

/// Returns where it has stopped.
const char* parse_plainly(const char* lines, std::int64_t count, SparseRows& rows) {
  char* at = const_cast<char*>(lines);
  for (; count > 0; --count) {
    rows.labels.push_back(std::strtof(at, &at));
    while (*at != '\n') {
      rows.keys.push_back(std::strtoull(at, &at, 10));
      rows.values.push_back(std::strtof(at + 1, &at));
    }
  }
  return at;
}

double median_seconds(const std::function<void()>& work) {
  std::array<double, 3> times{};
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    work();
    time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[1];
}

void measure(const Workload& workload, std::int64_t count) {
  const std::string contents = make_text(workload, count);
  const std::string path = std::filesystem::temp_directory_path() / fmt::format("windlass-parse-{}.txt", getpid());
  storage::append(path, contents);
  const auto host = solitary_host_group();
  const double index = median_seconds([&] { SparseText({path}, RowFormat::automatic, *host); });
  const SparseText text({path}, RowFormat::automatic, *host);
  std::filesystem::remove(path);

  const SampleOrder order(Sharding::shuffle, count, text.blocking(), 1);
  std::vector<std::int64_t> shuffled(count);
  for (std::int64_t i = 0; i < count; ++i) shuffled[i] = order(i);

  SparseRows rows;
  std::uint64_t expected = 0;
  const auto millions_a_second = [&](const std::function<void(Range)>& read) {
    const auto pass = [&](bool checking) {
      std::uint64_t sum = 0;
      for (std::int64_t first = 0; first < count; first += kBatch) {
        rows.clear();
        read({first, std::min(first + kBatch, count)});
        if (checking) sum += checksum(rows);
      }
      return sum;
    };
    const std::uint64_t sum = pass(true);
    expect(expected == 0 || sum == expected, "every way of reading gives the same rows");
    expected = sum;
    return static_cast<double>(count) / 1e6 / median_seconds([&] { pass(false); });
  };
  const char* next = nullptr;
  const double plain = millions_a_second(
      [&](Range batch) { next = parse_plainly(batch.begin == 0 ? contents.c_str() : next, batch.size(), rows); });
  const double in_order = millions_a_second([&](Range batch) { text.read(batch, rows); });
  const double at_random =
      millions_a_second([&](Range batch) { text.read(std::span(shuffled).subspan(batch.begin, batch.size()), rows); });
  fmt::print("| {} | {} | {:.1f} | {:.2f} | {:.2f} | {:.2f} | {:.1f}x |\n", workload.name, std::ssize(contents) / count,
             static_cast<double>(count) / 1e6 / index, in_order, at_random, plain, in_order / plain);
}

}  // namespace
}  // namespace windlass

int main(int argc, char** argv) {
  const std::int64_t rows = argc > 1 ? std::stoll(argv[1]) : 200'000;
  fmt::print(
      "Millions of rows a second\n| Text | Bytes a row | Indexing | In order | Shuffled | C library | Ratio |\n");
  for (const windlass::Workload& workload : {windlass::Workload{"24-bit keys, values of 1", 24, 0},
                                             {"40-bit keys, values of 1", 40, 0},
                                             {"24-bit keys, 13 real values", 24, 13}}) {
    windlass::measure(workload, rows);
  }
}
