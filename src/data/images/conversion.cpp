#include "data/images/conversion.hpp"

#include <algorithm>
#include <utility>

#include "data/datum.hpp"
#include "data/images/image_dataset.hpp"
#include "data/sample_order.hpp"
#include "data/thread_pool.hpp"

namespace windlass::images {
namespace {

constexpr std::int64_t kImagesPerThread = 16;  // in one round
constexpr std::int64_t kHdf5WriteBytes = std::int64_t{4} << 20;

/// One image, ready to be written.
struct Prepared {
  std::int64_t sample = 0;
  Shape shape;
  std::vector<std::byte> pixels;  // empty if nothing needs them
  std::string record;             // for LMDB
  std::string complaint;          // why it is skipped
};

std::vector<std::uint8_t> interleaved(const Prepared& image) {
  const auto channels = image.shape[0];
  const auto area = image.shape[1] * image.shape[2];
  if (channels != 1 && channels != 3) refuse("has {} channels, and only 1 or 3 can be encoded", channels);
  std::vector<std::uint8_t> pixels(image.pixels.size());
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const auto* plane = reinterpret_cast<const std::uint8_t*>(&image.pixels[channel * area]);
    std::uint8_t* to = &pixels[channel];
    for (std::int64_t i = 0; i < area; ++i) to[i * channels] = plane[i];
  }
  return pixels;
}

/// Turns stored images into records. Any thread may use it.
class Preparer {
 public:
  Preparer(const ImageStore& store, const Conversion& job, bool needs_pixels)
      : store_(store),
        job_(job),
        to_lmdb_(!has_hdf5_extension(job.out)),
        keeps_bytes_(to_lmdb_ && !job.encoding && !job.images.channels && !reshapes(job.images)),
        needs_pixels_(needs_pixels),
        channels_(job.images.channels ? job.images.channels : usual_channels(store)) {
    if (channels_ == Channels::rgb && job.encoding.value_or(Encoding::raw) != Encoding::raw) {
      refuse("--channels rgb is for raw pixels: the order of an encoded image's colours is chosen when it is read");
    }
  }

  void prepare(Prepared& image) const {
    image.complaint.clear();
    try {
      store_.with_picture(image.sample,
                          [&](Picture& picture, const StoredImage& stored) { fill(image, picture, stored); });
    } catch (const InputError& error) {
      if (!job_.skip_broken) refuse("{} (--skip-broken leaves such images out)", error.what());
      image.complaint = error.what();
    }
  }

 private:
  void fill(Prepared& image, Picture& picture, const StoredImage& stored) const {
    const bool kept = keeps_bytes_ && stored.shape.empty();
    const View view = choose_view(job_.images, picture.size(), std::nullopt);
    image.shape = {channels_ ? channel_count(*channels_) : picture.channels(), view.size.height, view.size.width};
    if (kept && !needs_pixels_) {
      picture.verify();
    } else {
      image.pixels.resize(element_count(image.shape));
      picture.draw(view, channels_, image.pixels.data());
    }
    if (!to_lmdb_) return;
    const auto label = store_.label(image.sample).value_or(0);
    if (kept) {
      serialize_encoded_datum(stored.bytes, label, image.record);
    } else if (job_.encoding == Encoding::jpeg) {
      serialize_encoded_datum(encode_jpeg(interleaved(image), view.size, job_.quality), label, image.record);
    } else if (job_.encoding == Encoding::png) {
      serialize_encoded_datum(encode_png(interleaved(image), view.size), label, image.record);
    } else {
      serialize_datum(datum_shape(image.shape), ElementType::u8, image.pixels, label, image.record);
    }
  }

  const ImageStore& store_;
  const Conversion& job_;
  bool to_lmdb_;
  bool keeps_bytes_;
  bool needs_pixels_;
  std::optional<Channels> channels_;
};

/// Takes the prepared images in order.
class Output {
 public:
  Output(const ImageStore& store, const Conversion& job, std::int64_t total, MeanImage* mean)
      : store_(store), job_(job), total_(total), mean_(mean) {
    if (!has_hdf5_extension(job.out)) lmdb_ = create_lmdb(job.out, total);
  }

  void add(const Prepared& image) {
    if (!image.complaint.empty()) {
      job_.on_note("skipped " + image.complaint);
      return;
    }
    if (written_++ == 0) shape_ = image.shape;
    if (image.shape != shape_ && (mean_ != nullptr || !lmdb_)) {
      refuse("{}: is {}, but the first image is {}, and {} needs one size; give --resize HEIGHTxWIDTH, or --crop",
             store_.locate(image.sample), to_string(image.shape), to_string(shape_), lmdb_ ? "a mean image" : "HDF5");
    }
    if (mean_ != nullptr) mean_->add(shape_, ElementType::u8, image.pixels);
    if (lmdb_) {
      lmdb_->append(image.record, store_.id(image.sample));
    } else {
      add_row(image);
    }
  }

  std::int64_t publish() {
    if (written_ == 0) refuse("{}: none of the images can be read", name_of(job_.inputs));
    if (lmdb_) {
      lmdb_->publish(store_.classes());
    } else {
      write_rows();
      hdf5_->publish(store_.classes());
    }
    if (written_ < total_) job_.on_note(fmt::format("skipped {} of {} images", total_ - written_, total_));
    if (lmdb_ && !store_.label(0)) job_.on_note("the images have no labels, so each record's is 0");
    return written_;
  }

 private:
  void add_row(const Prepared& image) {
    const auto label = store_.label(image.sample);
    if (!hdf5_) {
      Hdf5Contents contents{{{"data", shape_, ElementType::u8}}, total_, job_.skip_broken, true};
      if (label) contents.fields.push_back({"label"});
      hdf5_ = create_hdf5(job_.out, std::move(contents), job_.layout);
    }
    pixels_.insert(pixels_.end(), image.pixels.begin(), image.pixels.end());
    labels_.push_back(static_cast<float>(label.value_or(0)));
    ids_.push_back(store_.id(image.sample));
    if (std::ssize(pixels_) >= kHdf5WriteBytes && std::ssize(ids_) % hdf5_->grain() == 0) write_rows();
  }

  void write_rows() {
    hdf5_->append(std::ssize(ids_), std::array<const void*, 2>{pixels_.data(), labels_.data()}, ids_);
    pixels_.clear();
    labels_.clear();
    ids_.clear();
  }

  const ImageStore& store_;
  const Conversion& job_;
  std::int64_t total_;
  MeanImage* mean_;
  std::int64_t written_ = 0;
  Shape shape_;  // of the first image
  std::unique_ptr<LmdbWriter> lmdb_;
  std::unique_ptr<Hdf5Writer> hdf5_;  // made once the shape is known
  std::vector<std::byte> pixels_;     // these three wait to be written to it
  std::vector<float> labels_;
  std::vector<std::string> ids_;
};

}  // namespace

std::int64_t convert(const ImageStore& store, const Conversion& job, MeanImage* mean) {
  const auto total = std::min(store.size(), job.limit.value_or(store.size()));
  const SampleOrder order(job.shuffle ? Sharding::shuffle : Sharding::round_robin, store.size(), {1, store.size()}, 1);
  const Preparer preparer(store, job, mean != nullptr);
  Output output(store, job, total, mean);
  ThreadPool pool(job.threads);
  std::vector<Prepared> ready;
  std::vector<Prepared> next;
  // In each round one thread starts by writing what the round before prepared.
  for (std::int64_t first = 0; first < total || !ready.empty(); first += std::ssize(ready)) {
    next.resize(std::min(kImagesPerThread * job.threads, total - first));
    pool.run(1 + next.size(), [&](std::size_t task) {
      if (task == 0) {
        for (const Prepared& image : ready) output.add(image);
        job.on_progress(first, total);
        return;
      }
      next[task - 1].sample = order(first + static_cast<std::int64_t>(task) - 1);
      preparer.prepare(next[task - 1]);
    });
    std::swap(ready, next);
  }
  return output.publish();
}

}  // namespace windlass::images
