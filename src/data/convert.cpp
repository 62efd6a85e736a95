#include "data/convert.hpp"

#include <algorithm>
#include <cctype>

#include "base/fail.hpp"
#include "data/data_files.hpp"
#include "data/readers.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

class FirstSamples final : public Dataset {
 public:
  FirstSamples(const Dataset& all, std::int64_t count) : all_(&all), count_(std::min(count, all.size())) {}

  std::int64_t size() const override { return count_; }
  const std::vector<Field>& fields() const override { return all_->fields(); }
  std::string locate(std::int64_t sample) const override { return all_->locate(sample); }
  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const override {
    all_->read(samples, arrays);
  }

 private:
  const Dataset* all_;
  std::int64_t count_;
};

std::string extension_of(const std::string& location) {
  std::string extension = storage::local_path(location).extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return extension;
}

std::unique_ptr<Dataset> open_input(const Conversion& job, HostGroup& host) {
  std::vector<std::string> paths;
  for (const auto& input : job.inputs) std::ranges::move(expand_location(input), std::back_inserter(paths));
  if (paths.empty()) refuse("there is nothing to convert");
  if (!job.labels.empty()) {
    if (paths.size() > 1) refuse("{}: --labels goes with one IDX file of images", name_of(paths));
    return open_idx(paths.front(), storage::local_path(job.labels));
  }
  if (std::ranges::all_of(paths, [](const auto& path) { return extension_of(path) == ".bin"; }))
    return open_cifar(paths);
  return open_dataset({paths, {"data", "label"}}, host, kSinglePass);
}

}  // namespace

std::int64_t convert(const Conversion& job) {
  const auto extension = extension_of(job.out);
  const bool to_hdf5 = extension == ".h5" || extension == ".hdf5" || extension == ".hdf";
  if (!to_hdf5 && (job.layout.chunk_rows > 0 || job.layout.gzip_level > 0)) {
    refuse("{}: only HDF5 has chunks and compression; end the name in .h5", job.out);
  }
  expect(job.limit.value_or(1) > 0, "a limit is positive");
  const auto host = solitary_host_group();
  const auto input = open_input(job, *host);
  const FirstSamples data(*input, job.limit.value_or(input->size()));
  if (to_hdf5) {
    write_hdf5(data, job.out, job.layout);
  } else {
    write_lmdb(data, job.out);
  }
  return data.size();
}

}  // namespace windlass
