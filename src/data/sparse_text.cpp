#include "data/sparse_text.hpp"

#include "base/fail.hpp"
#include "data/host_sharing.hpp"
#include "data/row_parser.hpp"

namespace windlass {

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
  host.once([&] {
    files_.for_each_line({0, files_.bytes()}, [&](std::string_view line, std::int64_t start) {
      if (holds_row(line)) starts.push_back(start);
    });
  });
  starts_ = share_from_first(host, starts);
}

Blocking SparseText::blocking() const { return choose_blocking(size(), files_.bytes() / size(), 0); }

// Shuffled rows miss every cache, first for where they start and then for their text.
void SparseText::read(std::span<const std::int64_t> rows, SparseRows& into) const {
  constexpr std::size_t kAhead = 4;
  constexpr std::size_t kCacheLine = 64;
  const std::size_t usual_bytes = std::min<std::size_t>(files_.bytes() / size() + kCacheLine, 16 * kCacheLine);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i + 2 * kAhead < rows.size()) __builtin_prefetch(&starts_[rows[i + 2 * kAhead]]);
    if (i + kAhead < rows.size()) {
      const auto text = files_.from(starts_[rows[i + kAhead]]).substr(0, usual_bytes);
      for (std::size_t at = 0; at < text.size(); at += kCacheLine) __builtin_prefetch(&text[at]);
    }
    read(Range{rows[i], rows[i] + 1}, into);
  }
}

void SparseText::read(Range rows, SparseRows& into) const {
  for (const std::int64_t start : starts_.subspan(rows.begin, rows.size())) {
    reader_.read(files_.line_at(start), start, into);
  }
}

}  // namespace windlass
