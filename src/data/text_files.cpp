#include "data/text_files.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "data/data_files.hpp"
#include "data/inflated_files.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

constexpr auto kNowhere = std::string_view::npos;

bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

std::string_view text_in(std::string_view bytes, const std::string& name) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (bytes.substr(0, 4096).find('\0') != kNowhere) {
    refuse("{}: is not UTF-8 text, plain or gzip: unpack other archives, and save UTF-16 as UTF-8", name);
  }
  return bytes.substr(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

/// A file's first line tells how they all end.
char line_end_of(std::string_view text) {
  const auto first = text.find_first_of("\r\n");
  const auto after_returns = text.find_first_not_of('\r', first);
  return first == kNowhere || (after_returns != kNowhere && text[after_returns] == '\n') ? '\n' : '\r';
}

std::string_view without_returns(std::string_view line) { return line.substr(0, line.find_last_not_of('\r') + 1); }

}  // namespace

TextFiles::TextFiles(const std::vector<std::string>& locations, HostGroup& host) {
  if (locations.empty()) refuse("no text file is given");
  std::vector<std::string> names;
  std::vector<std::string> zipped;
  for (const std::string& location : locations) {
    for (const std::string& path : expand_location(location)) {
      const std::string& name = names.emplace_back(storage::public_name(path));
      const auto local = storage::fetch(path);
      if (std::filesystem::is_directory(local)) {
        refuse("{}: is a folder: for the text files in it, give a glob such as '{}'", name, storage::join(name, "*"));
      }
      if (std::filesystem::is_other(local))
        refuse("{}: is a pipe or a device, which ranks cannot share: give a file", name);
      const auto bytes = mappings_.emplace_back(std::make_unique<storage::MappedFile>(local))->bytes();
      files_.push_back({.name = name, .text = bytes});
      if (is_gzip(bytes)) zipped.push_back(path);
    }
  }
  name_ = name_of(names);

  InflatedFiles inflated = zipped.empty() ? InflatedFiles{} : inflate_files(zipped, host);
  mappings_.push_back(std::move(inflated.mapping));
  auto next_inflated = inflated.contents.begin();
  std::int64_t start = 0;
  for (File& file : files_) {
    file.text = text_in(is_gzip(file.text) ? *next_inflated++ : file.text, file.name);
    file.line_end = line_end_of(file.text);
    file.start = start;
    start = file.end();
  }
}

TextFiles::~TextFiles() = default;

void TextFiles::for_each_line(Range range, const std::function<void(std::string_view, std::int64_t)>& visit) const {
  for (const File& file : files_) {
    const Range own = overlap(range, {file.start, file.end()});
    if (own.empty()) continue;
    const auto end_of_line = [&](std::size_t at) {
      return std::min(file.text.find(file.line_end, at), file.text.size());
    };
    const auto stop = static_cast<std::size_t>(own.end - file.start);
    // The line that holds the byte before the range belongs to an earlier one.
    for (auto at = own.begin == file.start ? 0 : end_of_line(own.begin - file.start - 1) + 1; at < stop;) {
      const auto end = end_of_line(at);
      visit(without_returns(file.text.substr(at, end - at)), file.start + static_cast<std::int64_t>(at));
      at = end + 1;
    }
  }
}

std::string_view TextFiles::from(std::int64_t start) const {
  const File& file = file_at(start);
  return file.text.substr(start - file.start);
}

std::string_view TextFiles::line_at(std::int64_t start) const {
  const auto rest = from(start);
  return without_returns(rest.substr(0, rest.find(file_at(start).line_end)));
}

std::string TextFiles::locate(std::int64_t start) const {
  const File& file = file_at(start);
  return fmt::format("{}:{}", file.name,
                     std::ranges::count(file.text.substr(0, start - file.start), file.line_end) + 1);
}

// An empty file starts where the next does, and comes before it.
const TextFiles::File& TextFiles::file_at(std::int64_t start) const {
  return *std::prev(std::ranges::upper_bound(files_, start, {}, &File::start));
}

}  // namespace windlass
