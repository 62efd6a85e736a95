#include "data/sparse_text.hpp"

#include <algorithm>
#include <array>
#include <future>

#include "base/fail.hpp"
#include "data/host_sharing.hpp"
#include "data/row_parser.hpp"

namespace windlass {
namespace {

/// Where each row starts. Most of the work is mapping the files' pages, which a few threads share.
std::vector<std::int64_t> find_rows(const TextFiles& files) {
  const std::int64_t parts = std::clamp<std::int64_t>(files.bytes() >> 24U, 1, 4);
  const auto scan = [&](std::int64_t part) {
    std::vector<std::int64_t> starts;
    files.for_each_line(even_part(files.bytes(), parts, part), [&](std::string_view line, std::int64_t start) {
      if (holds_row(line)) starts.push_back(start);
    });
    return starts;
  };
  std::vector<std::future<std::vector<std::int64_t>>> later;
  for (std::int64_t part = 1; part < parts; ++part) later.push_back(std::async(std::launch::async, scan, part));
  std::vector<std::int64_t> starts = scan(0);
  for (auto& part : later) std::ranges::copy(part.get(), std::back_inserter(starts));
  return starts;
}

}  // namespace

RowReader::RowReader(const TextFiles& files, RowFormat format) : files_(files), format_(format) {
  constexpr std::size_t kRowsToTellBy = 200;
  constexpr std::int64_t kBytesAtATime = 1 << 16;
  std::vector<std::string_view> lines;
  std::int64_t first = 0;
  for (std::int64_t at = 0; at < files.bytes() && lines.size() < kRowsToTellBy; at += kBytesAtATime) {
    files.for_each_line({at, at + kBytesAtATime}, [&](std::string_view line, std::int64_t start) {
      if (lines.size() == kRowsToTellBy || !holds_row(line)) return;
      if (lines.empty()) first = start;
      lines.push_back(line);
    });
  }
  if (lines.empty()) refuse("{}: there are no rows", files.name());
  if (format == RowFormat::automatic) {
    const auto told = tell_format(lines);
    if (!told) {
      refuse("{}: the whole numbers after the labels could be indices or values: give --format dummy or --format dense",
             files.name());
    }
    format_ = *told;
  }
  SparseRows row;
  columns_ = parse(lines.front(), first, row);
}

std::size_t RowReader::parse(std::string_view line, std::int64_t start, SparseRows& into) const {
  try {
    return parse_row(line, format_, into);
  } catch (const InputError& error) {
    refuse("{}: {}", files_.locate(start), error.what());
  }
}

void RowReader::read(std::string_view line, std::int64_t start, SparseRows& into) const {
  if (const auto columns = parse(line, start, into); format_ == RowFormat::dense && columns != columns_) {
    refuse("{}: this row of dense text has {} values, but the first has {}", files_.locate(start), columns, columns_);
  }
}

SparseText::SparseText(const std::vector<std::string>& locations, RowFormat format, HostGroup& host)
    : files_(locations, host), reader_(files_, format) {
  std::vector<std::int64_t> starts;
  host.once([&] { starts = find_rows(files_); });
  starts_ = share_from_first(host, starts);
}

Blocking SparseText::blocking() const { return choose_blocking(size(), files_.bytes() / size(), 0); }

// Shuffled rows miss every cache: for where they start, for their page's address and for their text. Each of these is
// fetched for many rows in one tight loop, so that the misses overlap.
void SparseText::read(std::span<const std::int64_t> rows, SparseRows& into) const {
  constexpr std::size_t kGroup = 64;
  constexpr std::size_t kAhead = 2;
  constexpr std::size_t kCacheLine = 64;
  const std::size_t usual_bytes = std::min<std::size_t>(files_.bytes() / size() + kCacheLine, 16 * kCacheLine);
  std::array<std::int64_t, kGroup> starts{};
  std::array<std::string_view, kGroup> texts;
  for (std::size_t first = 0; first < rows.size(); first += kGroup) {
    const std::size_t count = std::min(kGroup, rows.size() - first);
    for (std::size_t i = 0; i < count; ++i) starts[i] = starts_[rows[first + i]];
    for (std::size_t i = 0; i < count; ++i) texts[i] = files_.from(starts[i]).substr(0, usual_bytes);
    for (std::size_t i = 0; i < count; ++i) __builtin_prefetch(texts[i].data());
    for (std::size_t i = 0; i < count + kAhead; ++i) {
      for (std::size_t at = kCacheLine; i < count && at < texts[i].size(); at += kCacheLine)
        __builtin_prefetch(&texts[i][at]);
      if (i >= kAhead) reader_.read(files_.line_at(starts[i - kAhead]), starts[i - kAhead], into);
    }
  }
}

void SparseText::read(Range rows, SparseRows& into) const {
  for (const std::int64_t start : starts_.subspan(rows.begin, rows.size())) {
    reader_.read(files_.line_at(start), start, into);
  }
}

}  // namespace windlass
