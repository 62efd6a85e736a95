// bench_clicks KIND FIRST ROWS FILE...: writes rows FIRST onwards of a synthetic data set, to each file in the format
// that its suffix names: .libsvm, .dummy or .vw.
//
//   zipf=S    39 fields, each one of a million values by Zipf's law with an exponent S above 1, hashed to 2^24
//             weights. Labels are drawn from a planted logistic model.
//   distinct  40 keys below 2^40 that no other row has.

#include <fmt/compile.h>
#include <fmt/os.h>

#include <cmath>
#include <list>
#include <string>
#include <vector>

#include "base/random.hpp"

namespace {

using windlass::RandomKey;

struct Row {
  bool positive = false;
  std::vector<std::uint64_t> keys;
};

double uniform(RandomKey key, std::uint64_t counter) { return static_cast<double>(key.draw(counter) >> 11U) * 0x1p-53; }

void draw_click(std::uint64_t number, double exponent, Row& row) {
  constexpr std::uint64_t kFields = 39;
  constexpr double kValues = 1e6;
  const double tail = std::pow(kValues + 1, 1 - exponent);
  const RandomKey random = RandomKey{1}.fork(number);
  double margin = -1.5;
  row.keys.resize(kFields);
  for (std::uint64_t field = 0; field < kFields; ++field) {
    const auto value =
        static_cast<std::uint64_t>(std::pow(1 - uniform(random, field) * (1 - tail), 1 / (1 - exponent)));
    row.keys[field] = 1 + RandomKey{2}.below((1U << 24U) - 1, value * kFields + field);
    margin += uniform(RandomKey{3}, row.keys[field]) - 0.5;
  }
  row.positive = uniform(random, kFields) < 1 / (1 + std::exp(-margin));
}

void draw_distinct(std::uint64_t number, Row& row) {
  constexpr std::uint64_t kKeys = 40;
  constexpr std::uint64_t kOdd = 0x9e3779b97f;  // so multiplying by it permutes the keys
  row.keys.resize(kKeys);
  for (std::uint64_t i = 0; i < kKeys; ++i) row.keys[i] = (number * kKeys + i + 1) * kOdd % (std::uint64_t{1} << 40U);
  row.positive = RandomKey{1}.below(2, number) == 1;
}

void write(const Row& row, const std::string& name, fmt::ostream& file) {
  const bool dummy = name.ends_with(".dummy");  // which counts from 0
  const std::string_view value = name.ends_with(".libsvm") ? ":1" : "";
  fmt::memory_buffer line;
  fmt::format_to(fmt::appender(line), "{}{}", row.positive ? 1 : -1, name.ends_with(".vw") ? " |" : "");
  for (const auto key : row.keys)
    fmt::format_to(fmt::appender(line), FMT_COMPILE(" {}{}"), key - (dummy ? 1 : 0), value);
  file.print("{}\n", std::string_view(line.data(), line.size()));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 4 || (!arguments[0].starts_with("zipf=") && arguments[0] != "distinct")) {
    fmt::println(stderr, "usage: bench_clicks zipf=S|distinct FIRST ROWS FILE...");
    return 2;
  }
  std::list<std::pair<std::string, fmt::ostream>> files;
  for (std::size_t i = 3; i < arguments.size(); ++i) files.emplace_back(arguments[i], fmt::output_file(arguments[i]));
  const std::uint64_t first = std::stoull(arguments[1]);
  const std::uint64_t end = first + std::stoull(arguments[2]);
  const double exponent = arguments[0] == "distinct" ? 0 : std::stod(arguments[0].substr(5));
  Row row;
  for (std::uint64_t number = first; number < end; ++number) {
    exponent > 0 ? draw_click(number, exponent, row) : draw_distinct(number, row);
    for (auto& [name, file] : files) write(row, name, file);
  }
}
