#include "data/images/image_list.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>

#include "base/fail.hpp"
#include "data/hdf5_classes.hpp"
#include "data/list_text.hpp"
#include "storage/storage.hpp"

namespace windlass::images {
namespace {

using namespace std::string_view_literals;

constexpr auto kSeparators = " \t,;|"sv;
constexpr int kMostTitleLines = 10;
constexpr int kMaxFolderDepth = 16;
constexpr std::size_t kQuotedBytes = 255;

std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kSeparators) + 1);
  return text.substr(std::min(text.size(), text.find_first_not_of(" \t")));
}

/// As spreadsheets write a cell.
std::string unquoted(std::string_view cell) {
  if (cell.size() < 2 || !cell.starts_with('"') || !cell.ends_with('"')) return std::string(cell);
  std::string text;
  for (std::size_t i = 1; i + 1 < cell.size(); i += cell[i] == '"' ? 2 : 1) text += cell[i];
  return text;
}

struct Line {
  std::string name;
  std::string label;  // empty if there is none
};

/// The label is what follows the last separator, so a name may hold any of them.
Line split(std::string_view text) {
  text = trimmed(text);
  const auto last = text.find_last_of(kSeparators);
  if (last == std::string_view::npos || has_image_extension(unquoted(text))) return {unquoted(text)};
  return {unquoted(trimmed(text.substr(0, last))), unquoted(text.substr(last + 1))};
}

/// A signed URL goes on after the extension.
bool mentions_image(std::string_view line) {
  for (std::size_t end = 1; end <= line.size(); ++end) {
    const bool ends_word =
        end == line.size() || line[end] == '"' || line[end] == '?' || kSeparators.find(line[end]) != std::string::npos;
    if (ends_word && has_image_extension(line.substr(0, end))) return true;
  }
  return false;
}

std::optional<std::int32_t> whole_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || !(std::abs(value) < 0x1p24) || value != std::trunc(value)) return {};
  return static_cast<std::int32_t>(value);
}

/// Empty if it has none. `labelled` is what the lines before it were.
std::string fault_of_label(const Line& line, std::optional<bool> labelled) {
  const auto label = whole_number(line.label);
  if (!label && !line.label.empty()) {
    return fmt::format("the label {:?} is not a whole number below 2^24", line.label.substr(0, kQuotedBytes));
  }
  if (label.value_or(0) != 0 && line.label.ends_with(".000")) {
    return fmt::format("the label {:?} could be {} or {}000; write it without a point", line.label, *label, *label);
  }
  if (labelled.value_or(label.has_value()) == label.has_value()) return {};
  return label ? "has a label, but the lines before it have none" : "has no label, but the lines before it have";
}

/// Tells whether files exist with one listing of each folder, since a question for each file takes hours on a
/// parallel file system.
class Listings {
 public:
  bool has(const std::string& path) {
    if (!could_be_path(path)) return false;
    const auto [listing, is_new] = names_.try_emplace(storage::parent(path));
    const std::string folder = listing->first.empty() ? "." : listing->first;
    if (is_new && storage::is_folder(folder)) listing->second = storage::list(folder);
    return std::ranges::binary_search(listing->second, storage::file_name(path)) || storage::exists(path);
  }

 private:
  std::map<std::string, std::vector<std::string>> names_;
};

/// Where the names of a list start from. The first file that is found settles it for all.
class Bases {
 public:
  Bases(const std::string& list, std::string root) : root_(std::move(root)), candidates_{"", storage::parent(list)} {
    if (!root_.empty()) candidates_.insert(candidates_.begin(), root_);
  }

  /// Whether the file exists.
  bool settle(std::string_view name) {
    const auto found = std::ranges::find_if(candidates_, [&](const std::string& base) {
      return !name.empty() && listings_.has(base.empty() ? std::string(name) : storage::join(base, from(base, name)));
    });
    if (found == candidates_.end()) return false;
    if (candidates_.size() > 1) candidates_ = {*found};
    return true;
  }

  const std::string& folder() const { return candidates_.front(); }

  /// Caffe puts its root before a name, even one that starts with a slash.
  std::string_view from(const std::string& base, std::string_view name) const {
    return !root_.empty() && base == root_ && name.starts_with('/') ? name.substr(1) : name;
  }

  std::string describe() const {
    if (candidates_.size() == 1) return folder().empty() ? "the working folder" : folder();
    return fmt::format("{}the working folder or beside the list; --image-root says where the names start from",
                       root_.empty() ? "" : root_ + ", ");
  }

 private:
  std::string root_;
  std::vector<std::string> candidates_;
  Listings listings_;
};

/// What editors, archivers and file managers leave behind.
bool is_stray(std::string_view name) { return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir"; }

/// `below` is a path from `top`, with a slash at its end.
void walk(const std::string& top, const std::string& below, int depth,
          const std::function<void(const std::string&)>& found) {
  const std::string folder = storage::join(top, below);
  if (depth > kMaxFolderDepth) refuse("{}: is past the limit of {} folders within folders", folder, kMaxFolderDepth);
  for (const std::string& name : storage::list(folder)) {
    if (is_stray(name)) continue;
    if (has_image_extension(name)) {
      found(below + name);
    } else if (storage::is_folder(storage::join(folder, name))) {
      walk(top, below + name + '/', depth + 1, found);
    }
  }
}

}  // namespace

bool has_image_extension(std::string_view name) {
  constexpr std::array kExtensions{".jpg"sv, ".jpeg"sv, ".jpe"sv,  ".jfif"sv, ".png"sv, ".bmp"sv,  ".gif"sv, ".ppm"sv,
                                   ".pgm"sv, ".tif"sv,  ".tiff"sv, ".webp"sv, ".jp2"sv, ".heic"sv, ".avif"sv};
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::any_of(kExtensions, [&](std::string_view extension) {
    return name.size() > extension.size() &&
           std::ranges::equal(name.substr(name.size() - extension.size()), extension, {}, lower);
  });
}

bool is_image_list(std::string_view text) {
  ListLines lines(text);
  for (int i = 0; i <= kMostTitleLines && lines.next(); ++i) {
    if (mentions_image(lines.line().substr(0, 4096))) return true;
  }
  return false;
}

void visit_image_list(const std::string& list, const std::string& root, bool may_lack_files,
                      const ImageVisitor& visit) {
  const std::string text = storage::read_file(list, kMaxListBytes);
  Bases bases(list, root);
  std::optional<bool> labelled;
  std::optional<std::int64_t> title_with_number;
  for (ListLines lines(text); lines.next();) {
    const Line line = split(lines.line());
    if (line.name.empty() && line.label.empty()) continue;
    const auto label = whole_number(line.label);
    const bool may_be_title = !labelled && !mentions_image(lines.line());  // or the columns' names
    if (may_be_title && !label && !line.label.empty()) continue;
    const bool exists = bases.settle(line.name);
    if (may_be_title && !exists) {
      if (label && !title_with_number) title_with_number = lines.number();
      continue;
    }
    // Where names have no extension, such a line is a sample like the others.
    if (may_be_title && title_with_number) {
      refuse("{}:{}: its file is not in {}", list, *title_with_number, bases.describe());
    }
    const auto fail = [&](std::string_view cause) { refuse("{}:{}: {}", list, lines.number(), cause); };
    if (!has_image_extension(line.name) && !exists) {
      fail(fmt::format("expected an image's name and a label, not {:?}", lines.line().substr(0, kQuotedBytes)));
    }
    if (!exists && !(may_lack_files && could_be_path(line.name))) {
      fail(fmt::format("{:?} is not in {}", line.name.substr(0, kQuotedBytes), bases.describe()));
    }
    if (const std::string fault = fault_of_label(line, labelled); !fault.empty()) fail(fault);
    labelled = label.has_value();
    visit(bases.folder(), bases.from(bases.folder(), line.name), label);
  }
  if (!labelled) refuse("{}: the list names no images", list);
}

std::vector<std::string> class_names(const std::string& location) {
  std::vector<std::string> names;
  if (storage::is_folder(location)) {
    names = storage::list(location);
    std::erase_if(names, [&](const std::string& name) {
      return is_stray(name) || has_image_extension(name) || !storage::is_folder(storage::join(location, name));
    });
    return names;
  }
  if (names = hdf5_class_names(location); !names.empty()) return names;
  const std::string text = storage::read_file(location, kMaxListBytes);
  // A class may be called #.
  for (ListLines lines(text, "# "); lines.next();) names.emplace_back(lines.line());
  return names;
}

void visit_image_folder(const std::string& folder, const std::vector<std::string>& classes, const ImageVisitor& visit) {
  std::map<std::string_view, std::int32_t> labels;
  for (std::int32_t label = 0; const std::string& name : classes) labels.emplace(name, label++);
  const auto present = class_names(folder);
  const bool labelled = std::ranges::any_of(present, [&](const std::string& name) { return labels.contains(name); });
  bool any = false;
  for (const std::string& name : present) {
    walk(folder, name + '/', 1, [&](const std::string& image) {
      const auto label = labels.find(name);
      if (labelled && label == labels.end()) {
        refuse("{}: is not one of the {} classes, which --classes or else the data for training names",
               storage::join(folder, name), classes.size());
      }
      visit(folder, image, labelled ? std::optional(label->second) : std::nullopt);
      any = true;
    });
  }
  if (any && labelled) return;
  for (const std::string& name : storage::list(folder)) {
    if (is_stray(name) || !has_image_extension(name)) continue;
    visit(folder, name, std::nullopt);
    any = true;
  }
  if (!any) {
    refuse(
        "{}: this folder holds no data.mdb, so it is no LMDB, and no images; for HDF5 files give a glob such as '{}'",
        folder, storage::join(folder, "*.h5"));
  }
}

}  // namespace windlass::images
