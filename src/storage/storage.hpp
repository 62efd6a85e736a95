#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

/// Bytes at a location: a local path or a `file:` URI. Other schemes are refused by name.
/// What the user can put right (a missing file, no permission) is an InputError; a full or failing disk is a
/// std::system_error. Both name the file.
namespace windlass::storage {

/// For libraries that open files themselves.
std::filesystem::path local_path(std::string_view location);

/// The location of `name` inside `folder`.
std::string join(std::string_view folder, std::string_view name);

bool exists(std::string_view location);
bool is_folder(std::string_view location);

/// The names in a folder, sorted.
std::vector<std::string> list(std::string_view folder);

/// The paths that match a shell pattern, sorted by bytes. A location that exists matches only itself.
std::vector<std::string> glob(std::string_view pattern);

/// The whole file. Refuses one of more than `max_bytes`.
std::string read_file(std::string_view location, std::size_t max_bytes);

/// Creates a folder and its parents, unless they exist.
void make_folder(std::string_view location);

enum class IfExists : std::uint8_t { refuse, replace };

/// Creates the file, and any missing folders, atomically and durably: a reader sees all of it or none.
void write_file(std::string_view location, std::string_view bytes, IfExists if_exists = IfExists::refuse);

/// Adds to the end of a file, creating it if need be.
void append(std::string_view location, std::string_view bytes);

/// A file, or a folder of files, that is built under a hidden name and appears at its location only when complete.
class Draft {
 public:
  /// Creates missing parent folders, and refuses at once a location that is taken.
  explicit Draft(std::string_view location, IfExists if_exists = IfExists::refuse);
  ~Draft();  // removes an unpublished draft
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  /// Where the caller creates the file or folder.
  const std::filesystem::path& path() const { return draft_; }

  /// Flushes to disk, then renames.
  void publish();

 private:
  std::filesystem::path final_;
  std::filesystem::path draft_;
  IfExists if_exists_;
};

}  // namespace windlass::storage
