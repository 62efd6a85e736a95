#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/saved_state.hpp"
#include "checkpoint/manifest.hpp"

namespace windlass {

/// The folder in which a run keeps its checkpoints, and that of one of them.
std::string checkpoints_folder(const std::string& run);
std::string checkpoint_folder(const std::string& run, std::int64_t step);

/// The steps of a run's checkpoint folders, newest first. Those without a marker were never finished.
std::vector<std::int64_t> begun_steps(const std::string& run);
std::vector<std::int64_t> published_steps(const std::string& run);

bool is_checkpoint(const std::string& folder);

/// A checkpoint's folder, for reading. Whatever is wrong with it is refused under the name of the file.
class Checkpoint final : public SavedState {
 public:
  /// Reads the marker alone.
  explicit Checkpoint(const std::string& folder);
  Checkpoint(std::string folder, Manifest manifest);

  /// A checkpoint's folder or, for a run's, the newest that passes `check`; by default that verifies every file.
  /// The damaged ones that it passes over are named on standard error.
  static Checkpoint open(const std::string& location, const std::function<void(const Checkpoint&)>& check = {});

  const std::string& folder() const { return folder_; }
  const Manifest& manifest() const { return manifest_; }

  /// Compares a file with its size and checksum. Reading does not, so that ranks can share this work.
  void verify(const StoredFile& file) const;

  /// Says who calls `read_own`.
  void read_as_worker(int index, int workers);

  std::int64_t step() const override { return manifest_.position.step; }
  bool has(const std::string& name) const override;
  std::int64_t size(const std::string& name) const override;
  void read(const std::string& name, std::int64_t first, std::span<float> into) const override;
  void read_own(const std::string& name, std::span<float> into) const override;
  void read_rows(const std::string& name, RowType type, const RowVisitor& visit) const override;

  /// Of a table.
  RowType row_type(const std::string& name) const;

 private:
  struct Holding {
    const StoredFile* file;
    const StoredItem* item;
  };

  std::vector<Holding> holdings_of(const std::string& name) const;
  std::string location_of(const StoredFile& file) const;
  void read_pieces(const std::vector<Holding>& holdings, Range wanted, std::span<float> into) const;
  void read_mean(const std::vector<Holding>& copies, Range wanted, std::span<float> into) const;
  [[noreturn]] void refuse_item(const std::string& name, std::string_view fault) const;

  std::string folder_;
  Manifest manifest_;
  std::optional<int> worker_;
};

/// Prints "warning: TEXT" to standard error, from any thread.
void warn(const std::string& text);

}  // namespace windlass
