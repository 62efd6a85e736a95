#include "data/convert.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/fail.hpp"
#include "data/data_files.hpp"
#include "data/dataset_view.hpp"
#include "data/datum.hpp"
#include "data/images/conversion.hpp"
#include "data/images/image_dataset.hpp"
#include "data/readers.hpp"
#include "data/red_first.hpp"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

/// The samples that a job takes, which a writer reads once, in order.
class TakenSamples final : public DatasetView {
 public:
  TakenSamples(std::unique_ptr<Dataset> all, const Conversion& job, MeanImage* mean)
      : DatasetView(std::move(all)), job_(&job), mean_(mean) {}

  std::int64_t size() const override { return std::min(inner().size(), job_->limit.value_or(inner().size())); }

  void read_at(std::span<const std::int64_t> samples, std::span<const std::int64_t> positions,
               std::span<std::byte* const> arrays) const override {
    inner().read_at(samples, positions, arrays);
    const Field& image = fields().front();
    for (std::size_t i = 0; mean_ != nullptr && i < samples.size(); ++i) {
      mean_->add(image.shape, image.type, {arrays[0] + i * image.sample_bytes(), image.sample_bytes()});
    }
    job_->on_progress(samples.back() + 1, size());
  }

 private:
  const Conversion* job_;
  MeanImage* mean_;
};

std::int64_t convert_arrays(std::unique_ptr<Dataset> input, const Conversion& job, MeanImage* mean) {
  if (job.encoding.value_or(Encoding::raw) != Encoding::raw || job.shuffle || job.skip_broken) {
    refuse("{}: --encode, --shuffle and --skip-broken are for image files and encoded records", name_of(job.inputs));
  }
  if (const Field& image = input->fields().front(); mean != nullptr && image.shape.size() > 3) {
    refuse("{}: a mean image has at most 3 dimensions, but the samples are {}", job.mean_file, to_string(image.shape));
  }
  const TakenSamples data(images::reshape_images(std::move(input), {.images = job.images}, job.threads), job, mean);
  if (has_hdf5_extension(job.out)) {
    write_hdf5(data, job.out, job.layout);
  } else {
    write_lmdb(data, job.out);
  }
  return data.size();
}

/// Runs `work` so that --channels names the order that is written, and marks an LMDB whose red comes first.
template <typename Work>
std::int64_t keeping_colours(Conversion job, bool from_red, const Work& work) {
  const bool to_red = job.images.channels ? job.images.channels == Channels::rgb : from_red;
  if (from_red) job.images.channels = from_red_first(job.images.channels);
  const std::int64_t samples = work(job);
  if (to_red && !has_hdf5_extension(job.out) && job.encoding.value_or(Encoding::raw) == Encoding::raw)
    mark_red_first(job.out);
  return samples;
}

std::int64_t convert_input(const Conversion& job, MeanImage* mean) {
  std::vector<std::string> paths;
  for (const auto& input : job.inputs) std::ranges::move(expand_location(input), std::back_inserter(paths));
  if (paths.empty()) refuse("there is nothing to convert");
  if (!job.labels.empty()) {
    if (paths.size() > 1) refuse("{}: --labels goes with one IDX file of images", name_of(paths));
    return convert_arrays(open_idx(storage::fetch(paths.front()), storage::fetch(job.labels)), job, mean);
  }
  if (std::ranges::all_of(paths, [](const auto& path) { return extension_of(path) == ".bin"; })) {
    for (std::string& path : paths) path = storage::fetch(path);
    return keeping_colours(job, true,
                           [&](const Conversion& turned) { return convert_arrays(open_cifar(paths), turned, mean); });
  }
  const auto host = solitary_host_group();
  const DataFiles files = find_data_files(paths);
  return keeping_colours(
      job, files.format == DataFormat::lmdb && are_red_first(files.paths), [&](const Conversion& turned) {
        if (const auto store = images::open_image_store(files, turned.images, *host, job.skip_broken))
          return images::convert(*store, turned, mean);
        return convert_arrays(open_dataset({paths, {"data", "label"}}, *host, kSinglePass), turned, mean);
      });
}

void write_mean(const MeanImage& mean, storage::Draft& draft, const Conversion& job) {
  const DatumShape shape = datum_shape(mean.shape());
  const std::vector<float> values = mean.values();
  storage::LocalFile(draft.path(), O_WRONLY | O_CREAT | O_EXCL).write(serialize_blob(shape, values));
  draft.publish();
  if (shape[0] > 4) return;
  std::vector<double> channels;
  const auto area = std::ssize(values) / shape[0];
  for (auto plane = values.begin(); plane != values.end(); plane += area) {
    channels.push_back(std::accumulate(plane, plane + area, 0.0) / static_cast<double>(area));
  }
  job.on_note(fmt::format("mean of each channel: {:.6g}", fmt::join(channels, ",")));
}

}  // namespace

std::int64_t convert(const Conversion& job) {
  const bool to_hdf5 = has_hdf5_extension(job.out);
  if (!to_hdf5 && (job.layout.chunk_rows > 0 || job.layout.gzip_level > 0)) {
    refuse("{}: only HDF5 has chunks and compression; end the name in .h5", job.out);
  }
  if (to_hdf5 && job.encoding.value_or(Encoding::raw) != Encoding::raw) {
    refuse("{}: only LMDB holds encoded images; HDF5 has --gzip", job.out);
  }
  expect(job.limit.value_or(1) > 0, "a limit is positive");
  if (job.mean_file.empty()) return convert_input(job, nullptr);
  if (job.mean_file == job.out) refuse("{}: the mean needs a name of its own", job.out);
  storage::Draft mean_draft(job.mean_file);
  MeanImage mean;
  const auto samples = convert_input(job, &mean);
  write_mean(mean, mean_draft, job);
  return samples;
}

}  // namespace windlass
