#include "data/lmdb_records.hpp"

#include <cstdlib>

#include "data/host_sharing.hpp"
#include "data/readers.hpp"

namespace windlass {

LmdbRecords::LmdbRecords(const std::vector<std::string>& paths, HostGroup& host) {
  // The first member goes ahead, so that all share any error.
  host.once([&] { open(paths); });
  if (files_.empty()) open(paths);

  places_ = shared_array<std::uint64_t>(host, size());
  irregular_ = shared_array<std::optional<std::int64_t>>(host, 1).data();
  host.once([&] {
    for (std::size_t file = 0; file < files_.size(); ++file) {
      files_[file].index(places_.subspan(rows_.samples_of(file).begin, files_[file].size()));
    }
    *irregular_ = find_irregular();
  });
}

void LmdbRecords::open(const std::vector<std::string>& paths) {
  for (const auto& path : paths) rows_.add_file(files_.emplace_back(path).size());
  check_data_size(name_of(paths), size(), {});
}

// Finds most bad records before training starts, without reading the values of more than a few good ones.
std::optional<std::int64_t> LmdbRecords::find_irregular() const {
  constexpr std::int64_t kLabelBytes = 11;  // by which good records may differ
  const Datum first = datum(0);
  if (first.encoded) return 0;
  const auto usual = std::ssize(record(0).value);
  for (std::int64_t sample = 1; sample < size(); ++sample) {
    if (std::abs(std::ssize(record(sample).value) - usual) > kLabelBytes && !datum(sample).is_like(first))
      return sample;
  }
  for (const auto sample : images::samples_to_probe(size())) {
    if (!datum(sample).is_like(first)) return sample;
  }
  return std::nullopt;
}

Datum LmdbRecords::datum(std::int64_t sample, std::span<std::byte> floats) const {
  const auto parsed = parse_datum(record(sample).value, floats);
  if (!parsed) refuse("{}: the record is damaged, or is not a Caffe Datum", locate(sample));
  return *parsed;
}

void LmdbRecords::prefetch(std::int64_t sample, std::size_t bytes) const {
  constexpr std::size_t kLineBytes = 64;
  const std::string_view value = record(sample).value;
  for (std::size_t at = 0; at < std::min(bytes, value.size()); at += kLineBytes) __builtin_prefetch(&value[at]);
  __builtin_prefetch(value.data() + value.size() - 1);
}

images::StoredImage LmdbRecords::image(std::int64_t sample, std::string& /*buffer*/) const {
  const Datum found = datum(sample);
  if (!found.encoded && found.bytes.empty()) refuse("{}: holds floats, among images of bytes", locate(sample));
  return {found.bytes, found.encoded ? Shape{} : Shape(found.shape.begin(), found.shape.end())};
}

std::string LmdbRecords::locate(std::int64_t sample) const {
  return fmt::format("{}: key {:?}", file_of(sample).path(), record(sample).key);
}

}  // namespace windlass
