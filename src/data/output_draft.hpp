#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass {

/// A storage::Draft that takes long to write, and so may well be interrupted. INT, TERM and HUP remove it as they end
/// the process. What a KILL leaves is removed by the next draft for the same location. One may exist at a time.
class OutputDraft {
 public:
  /// Creates an empty file or, if it is given the names of the files that it may come to hold, a folder.
  explicit OutputDraft(const std::string& location, const std::vector<std::string>& files = {});
  ~OutputDraft();
  OutputDraft(const OutputDraft&) = delete;
  OutputDraft& operator=(const OutputDraft&) = delete;

  const std::filesystem::path& path() const { return draft_.path(); }
  void publish() { draft_.publish(); }

 private:
  static void remove_and_die(int signal);

  std::optional<storage::LocalFile> locked_;  // tells others that the draft is in use
  storage::Draft draft_;
  std::vector<std::string> paths_;  // in the order of their removal
  std::vector<int> caught_;
};

}  // namespace windlass
