#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Bytes at a location: a local path, a `file:` URI, or a remote `swift://`, `s3://` or `https://` (read only) URL.
/// Other schemes are refused by name. Any thread may call anything here.
///
/// What the user can put right (a missing file, no permission, a wrong password) is an InputError; a full disk, or a
/// server that keeps failing, is a std::runtime_error. Both name the location.
///
/// A store has no rename, and no folders of its own: a folder exists there while it holds a file.
namespace windlass::storage {

bool is_remote(std::string_view location);

/// The path that a local location names. Refuses a remote one.
std::filesystem::path local_path(std::string_view location);

/// A path to read, for libraries that open files themselves. A remote file or folder is first brought into this host's
/// cache, unless its present version is there. Processes of one host may ask at once, and share one download.
std::filesystem::path fetch(std::string_view location);

/// The location of `name`, a relative path, inside `folder`.
std::string join(std::string_view folder, std::string_view name);

/// The two halves that `join` puts together. A slash at the end is ignored.
std::string parent(std::string_view location);
std::string file_name(std::string_view location);

/// The location as messages and run folders may show it: without a URL's query, which can hold a signature.
std::string public_name(std::string_view location);

struct FileInfo {
  std::int64_t size = 0;
  std::string version;  // changes when the file does
};

/// Nothing unless the location is a file.
std::optional<FileInfo> file_info(std::string_view location);

bool exists(std::string_view location);
bool is_folder(std::string_view location);

/// The names in a folder, sorted.
std::vector<std::string> list(std::string_view folder);

/// The locations that match a shell pattern, sorted by bytes. A location that exists matches only itself.
std::vector<std::string> glob(std::string_view pattern);

/// The whole file. Refuses one of more than `max_bytes`.
std::string read_file(std::string_view location, std::size_t max_bytes);

/// Creates a folder and its parents, unless they exist.
void make_folder(std::string_view location);

enum class IfExists : std::uint8_t { refuse, replace };

/// Creates the file, and any missing folders, atomically and durably: a reader sees all of it or none.
void write_file(std::string_view location, std::string_view bytes, IfExists if_exists = IfExists::refuse);

/// Adds to the end of a local file, creating it if need be. See log.hpp for a file that may be remote.
void append(std::string_view location, std::string_view bytes);

/// Removes a file, or a folder with all that it holds, if there is one. A folder does not go atomically.
void remove(std::string_view location);

/// Puts a copy of a file or folder in the place of what `to` holds, on the same disk or in the same store. There, a
/// file named `marker` appears after the others of its folder.
void copy(std::string_view from, std::string_view to, std::string_view marker);

/// The same, but a disk renames `from`. If this is cut short and `from` is still there, it can be done again.
void replace(std::string_view from, std::string_view to, std::string_view marker);

/// A file, or a folder of files, that is built under a hidden name and appears at its location only when complete.
/// In a store, the files of a folder appear one by one: write a marker after `publish`.
class Draft {
 public:
  /// Creates missing parent folders, and refuses at once a location that is taken.
  explicit Draft(std::string_view location, IfExists if_exists = IfExists::refuse);
  ~Draft();  // removes an unpublished draft
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  /// Where the caller creates the file or folder. Always local.
  const std::filesystem::path& path() const { return draft_; }

  /// Flushes to disk and renames, or uploads.
  void publish();

 private:
  std::string location_;
  std::filesystem::path draft_;
  IfExists if_exists_;
};

}  // namespace windlass::storage
