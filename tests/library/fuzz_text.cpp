// A libFuzzer target for the text readers: see docs/library.md. Its inputs are files, whose first byte also chooses the
// format.

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "data/row_parser.hpp"
#include "data/sparse_text.hpp"

namespace windlass {
namespace {

/// The C library must read the same from every row that the parser accepts.
void compare_with_c_library(std::string line, const SparseRows& row) {
  line.resize(std::min(line.find('#'), line.size()));
  char* at = line.data();
  if (!std::isnan(row.labels.front())) expect(std::strtof(at, &at) == row.labels.front(), "the label is as written");
  if (const auto query = line.find("qid:"); query != std::string::npos) {
    at = &line[std::min(line.find_first_of(" \t", query), line.size())];
  }
  for (std::size_t i = 0; i < row.keys.size(); ++i) {
    expect(std::strtoull(at, &at, 10) == row.keys[i], "the index is as written");
    expect(std::strtof(at + 1, &at) == row.values[i], "the value is as written");
  }
  expect(line.find_first_not_of(" \t", at - line.data()) == std::string::npos, "nothing is left over");
}

/// On the heap, where AddressSanitizer sees a read beyond the line's end.
void parse_one_line(const std::vector<char>& bytes, RowFormat format) {
  const std::string_view line(bytes.data(), bytes.size());
  if (!holds_row(line) || format == RowFormat::automatic) return;
  SparseRows row;
  parse_row(line, format, row);
  if (format == RowFormat::libsvm) compare_with_c_library(std::string(line), row);
}

void read_as_file(const std::vector<char>& bytes, RowFormat format) {
  static const int kFile = memfd_create("rows", 0);
  expect(ftruncate(kFile, 0) == 0 && pwrite(kFile, bytes.data(), bytes.size(), 0) >= 0, "the input is stored");
  const auto host = solitary_host_group();
  const SparseText text({fmt::format("/proc/self/fd/{}", kFile)}, format, *host);
  SparseRows rows;
  for (std::int64_t row = text.size() - 1; row >= 0; --row) text.read(std::span(&row, 1), rows);
  expect(std::ssize(rows.labels) == text.size() && rows.starts.back() == rows.values.size(), "every row is whole");
}

}  // namespace
}  // namespace windlass

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  const std::vector<char> bytes(data + 1, data + size);
  for (const auto read : {windlass::parse_one_line, windlass::read_as_file}) {
    try {
      read(bytes, static_cast<windlass::RowFormat>(data[0] % 4));
    } catch (const windlass::InputError&) {  // NOLINT(bugprone-empty-catch): the right answer to most inputs
    }
  }
  return 0;
}
