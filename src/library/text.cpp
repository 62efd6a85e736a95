#include "windlass/text.hpp"

#include "cluster/cluster.hpp"
#include "data/row_parser.hpp"
#include "data/sparse_text.hpp"
#include "library/calls.hpp"

namespace windlass {
namespace {

HostGroup& host_of(const Job& job) {
  require_worker(job, "reading text");
  return job.cluster().host_peers();
}

/// Each line shows that the job advances, so a large part cannot run other ranks out of time.
template <typename Visit>
void for_each_own_line(const Job& job, const TextFiles& text, const Visit& visit) {
  text.for_each_line(even_part(text.bytes(), job.workers(), job.index()), [&](std::string_view line, auto start) {
    visit(line, start);
    job.cluster().show_progress();
  });
}

}  // namespace

void for_each_line(const Job& job, const std::vector<std::string>& files,
                   const std::function<void(std::string_view)>& visit) {
  const TextFiles text(files, host_of(job));
  for_each_own_line(job, text, [&](std::string_view line, std::int64_t start) {
    run_users([&] { visit(line); }, [&] { return text.locate(start); });
  });
}

SparseRows read_own_rows(const Job& job, const std::vector<std::string>& files, RowFormat format) {
  const TextFiles text(files, host_of(job));
  const RowReader reader(text, format);
  SparseRows rows;
  for_each_own_line(job, text, [&](std::string_view line, std::int64_t start) {
    if (holds_row(line)) reader.read(line, start, rows);
  });
  return rows;
}

TextRows::TextRows(const Job& job, const std::vector<std::string>& files, RowFormat format)
    : text_(std::make_shared<SparseText>(files, format, host_of(job))) {}

std::int64_t TextRows::size() const { return text_->size(); }

SparseRows TextRows::read(std::span<const std::int64_t> rows) const {
  for (const std::int64_t row : rows) {
    if (row < 0 || row >= size()) refuse("{}: has {} rows, so no row number {}", text_->files().name(), size(), row);
  }
  SparseRows result;
  text_->read(rows, result);
  return result;
}

}  // namespace windlass
