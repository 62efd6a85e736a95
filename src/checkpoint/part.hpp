#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/saved_state.hpp"
#include "checkpoint/manifest.hpp"

namespace windlass {

/// What one rank saves of a checkpoint: one HDF5 file.
class Part final : public StateWriter {
 public:
  /// `worker` is this rank's index, if it is one.
  explicit Part(std::optional<int> worker = std::nullopt) : worker_(worker) {}

  using StateWriter::piece;
  void piece(const std::string& name, std::int64_t size, Range range, Fetch fetch) override;
  void own_copy(const std::string& name, std::span<const float> values, double weight) override;
  void rows(const std::string& name, RowType type, std::int64_t count, Walk walk) override;

  bool empty() const { return items_.empty(); }

  /// Of the values, and the room that `copy_into` needs.
  std::size_t bytes() const;

  /// From now on the part depends on `room` alone, and the state that it describes may change.
  void copy_into(std::span<std::byte> room);

  /// Creates the file durably, in constant memory. Throws NotFinite, and leaves no file, if any value is.
  StoredFile write(const std::string& location) const;

 private:
  struct Item {
    StoredItem stored;
    std::vector<Fetch> fetches;  // one for each range; a copy has one range here
    Walk walk;
  };

  class Output;

  std::optional<int> worker_;
  std::vector<Item> items_;
};

}  // namespace windlass
