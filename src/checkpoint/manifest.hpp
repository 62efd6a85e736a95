#pragma once

// What a checkpoint's marker says. docs/checkpoints.md has the format.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/saved_state.hpp"
#include "checkpoint/position.hpp"
#include "windlass/error.hpp"

namespace windlass {

inline constexpr int kCheckpointFormat = 1;
inline constexpr std::string_view kManifestName = "checkpoint.json";

/// A checkpoint that a later version wrote. It is not damaged, so no earlier one takes its place.
class LaterFormat : public InputError {
 public:
  using InputError::InputError;
};

/// What one file holds of one array or table.
struct StoredItem {
  enum class Kind : std::uint8_t { pieces, copy, table };

  std::string name;
  Kind kind = Kind::pieces;
  std::int64_t size = 0;         // the whole array's floats, or this file's rows
  std::int64_t offset = 0;       // in the file, of the values or rows
  std::vector<Range> ranges;     // of pieces, whose values follow one another
  double weight = 0;             // of a copy
  RowType row;                   // of a table
  std::int64_t keys_offset = 0;  // of a table
};

struct StoredFile {
  std::string name;
  std::int64_t bytes = 0;
  std::string checksum;
  std::optional<int> worker;      // whose copies it holds
  std::vector<StoredItem> items;  // none for a model
};

struct Manifest {
  RunPosition position;
  std::vector<Setting> definition;
  std::vector<StoredFile> files;
};

std::string to_text(const Manifest& manifest);
std::string to_text(const StoredFile& file);

/// Each refuses a file that is damaged, by name.
Manifest read_manifest(const std::string& location);
StoredFile read_receipt(const std::string& location);

/// A line for each setting that differs, such as "seed: 2, but the run has 1".
std::vector<std::string> differences(const std::vector<Setting>& now, const std::vector<Setting>& saved);

}  // namespace windlass
