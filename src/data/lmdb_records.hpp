#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/datum.hpp"
#include "data/file_rows.hpp"
#include "data/images/image_store.hpp"
#include "data/lmdb_file.hpp"

namespace windlass {

/// The Datums of LMDBs that follow one another, by number.
class LmdbRecords final : public images::ImageStore {
 public:
  /// Collective. The host builds one index.
  LmdbRecords(const std::vector<std::string>& paths, HostGroup& host);

  /// Copies as many of the record's floats as fit into `floats`.
  Datum datum(std::int64_t sample, std::span<std::byte> floats = {}) const;

  /// Starts to bring the first `bytes` of a record, and its last, into the cache.
  void prefetch(std::int64_t sample, std::size_t bytes) const;

  /// A record that is encoded, or differs in shape from the first, if a quick search finds one.
  std::optional<std::int64_t> irregular_sample() const { return *irregular_; }

  /// Whether the records are images that must be decoded, or brought to one size, to form a batch.
  bool holds_assorted_images() const { return *irregular_ && (datum(0).encoded || !datum(0).bytes.empty()); }

  std::int64_t size() const override { return rows_.total(); }
  images::StoredImage image(std::int64_t sample, std::string& buffer) const override;
  std::optional<std::int32_t> label(std::int64_t sample) const override { return datum(sample).label; }
  std::string id(std::int64_t sample) const override { return std::string(record(sample).key); }
  std::string locate(std::int64_t sample) const override;
  Blocking blocking() const override { return choose_blocking(size(), std::ssize(record(0).value), 0); }

 private:
  void open(const std::vector<std::string>& paths);
  std::optional<std::int64_t> find_irregular() const;
  const LmdbFile& file_of(std::int64_t sample) const { return files_[rows_.find(sample).file]; }
  LmdbFile::Record record(std::int64_t sample) const { return file_of(sample).record_at(places_[sample]); }

  std::deque<LmdbFile> files_;
  FileRows rows_;
  std::span<std::uint64_t> places_;  // of each sample in its file; shared by the host
  std::optional<std::int64_t>* irregular_;
};

}  // namespace windlass
