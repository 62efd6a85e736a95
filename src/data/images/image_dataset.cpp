#include "data/images/image_dataset.hpp"

#include <algorithm>
#include <utility>

#include "data/dataset_view.hpp"
#include "data/readers.hpp"
#include "data/thread_pool.hpp"

namespace windlass::images {
namespace {

/// The net's input size, if it declares images.
ImageSize declared_size(const NetInput& net) {
  return net.declared.size() == 3 ? ImageSize{net.declared[1], net.declared[2]} : ImageSize{};
}

/// A source's options, with the crop that the net implies, and the view that they give of each sample.
class Framing {
 public:
  /// `stays_whole` says that the net is better left to take its own crop.
  Framing(const DataSource& source, ImageOptions options, bool stays_whole)
      : options_(std::move(options)), key_(source.augmentation) {
    const bool needs_crop = options_.padding > 0 || options_.least_area > 0;
    if (!options_.crop && (needs_crop || !stays_whole)) options_.crop = source.net.crop;
    if (!options_.crop && !source.net.crop &&
        (options_.least_area > 0 || options_.resize || options_.shorter_side > 0)) {
      options_.crop = declared_size(source.net);
    }
    if (options_.least_area > 0 && !options_.crop) refuse("a random resized crop needs a size: give --crop");
    if (options_.resize && options_.crop == options_.resize && !needs_crop) options_.crop = {};
  }

  const ImageOptions& options() const { return options_; }
  bool is_random() const { return key_ && (options_.crop || options_.padding > 0 || options_.mirror); }

  View view(ImageSize image, std::int64_t position) const {
    return choose_view(options_, image, key_ ? std::optional(key_->fork(position)) : std::nullopt);
  }

 private:
  ImageOptions options_;
  std::optional<RandomKey> key_;
};

bool probed_sizes_agree(const ImageStore& store) {
  const auto size_of_image = [&](std::int64_t sample) {
    return store.with_picture(sample, [](const Picture& picture, const StoredImage&) { return picture.size(); });
  };
  const ImageSize first = size_of_image(0);
  return std::ranges::all_of(samples_to_probe(store.size()),
                             [&](auto sample) { return size_of_image(sample) == first; });
}

Framing frame_images(const ImageStore& store, const DataSource& source) {
  ImageOptions options = source.images;
  const ImageSize declared = declared_size(source.net);
  const auto channels = declared ? source.net.declared.front() : source.net.channels;
  if (!options.channels && channels == 1) options.channels = Channels::grey;
  if (!options.channels && channels == 3) options.channels = Channels::bgr;
  if (!options.resize && options.shorter_side == 0 && !options.crop && options.least_area == 0)
    options.resize = declared;
  if (!options.channels) options.channels = usual_channels(store);
  const bool stays_whole = source.net.mean_image && (options.resize || probed_sizes_agree(store));
  return {source, std::move(options), stays_whole};
}

class DecodedImages final : public Dataset {
 public:
  DecodedImages(std::unique_ptr<ImageStore> store, const DataSource& source, int threads)
      : store_(std::move(store)), framing_(frame_images(*store_, source)), pool_(threads) {
    const bool labelled = store_->label(0).has_value();
    const auto names = image_and_label_names(source, store_->locate(0), labelled);
    store_->with_picture(0, [&](const Picture& picture, const StoredImage&) {
      fields_ = {{names[0], shape_of(picture, framing_.view(picture.size(), 0)), ElementType::u8}};
    });
    if (names.size() > 1) fields_.push_back({names[1], {}, ElementType::f32});
    check_data_size(store_->locate(0), size(), fields_);
    if (framing_.options().crop || framing_.options().resize) return;
    for (const auto sample : samples_to_probe(size())) {
      store_->with_picture(sample, [&](const Picture& picture, const StoredImage&) { checked_view(picture, 0); });
    }
  }

  std::int64_t size() const override { return store_->size(); }
  const std::vector<Field>& fields() const override { return fields_; }
  bool is_augmented() const override { return framing_.is_random(); }
  std::string id(std::int64_t sample) const override { return store_->id(sample); }
  std::string locate(std::int64_t sample) const override { return store_->locate(sample); }
  Blocking blocking() const override { return store_->blocking(); }

  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const override {
    read_at(samples, samples, arrays);
  }

  void read_at(std::span<const std::int64_t> samples, std::span<const std::int64_t> positions,
               std::span<std::byte* const> arrays) const override {
    const auto row_bytes = fields_.front().sample_bytes();
    pool_.run(samples.size(), [&](std::size_t i) {
      store_->with_picture(samples[i], [&](Picture& picture, const StoredImage&) {
        picture.draw(checked_view(picture, positions[i]), framing_.options().channels, arrays[0] + i * row_bytes);
      });
      if (arrays.size() > 1) reinterpret_cast<float*>(arrays[1])[i] = static_cast<float>(*store_->label(samples[i]));
    });
  }

 private:
  Shape shape_of(const Picture& picture, const View& view) const {
    const auto channels = framing_.options().channels;
    return {channels ? channel_count(*channels) : picture.channels(), view.size.height, view.size.width};
  }

  View checked_view(const Picture& picture, std::int64_t position) const {
    const View view = framing_.view(picture.size(), position);
    if (const Shape shape = shape_of(picture, view); shape != fields_.front().shape) {
      refuse(
          "gives a sample of {}, but the first image gives {}; give --resize HEIGHTxWIDTH, or --resize N with --crop",
          to_string(shape), to_string(fields_.front().shape));
    }
    return view;
  }

  std::unique_ptr<ImageStore> store_;
  Framing framing_;
  std::vector<Field> fields_;
  mutable ThreadPool pool_;
};

/// A data set whose first field is computed, sample by sample, from that of another.
class ComputedField : public DatasetView {
 public:
  void read_at(std::span<const std::int64_t> samples, std::span<const std::int64_t> positions,
               std::span<std::byte* const> arrays) const final {
    const auto from_bytes = inner().fields().front().sample_bytes();
    const auto to_bytes = fields().front().sample_bytes();
    const auto stored = std::make_unique_for_overwrite<std::byte[]>(samples.size() * from_bytes);  // NOLINT(*-c-arrays)
    std::vector<std::byte*> inner_arrays(arrays.begin(), arrays.end());
    inner_arrays.front() = stored.get();
    inner().read_at(samples, positions, inner_arrays);
    pool_.run(samples.size(), [&](std::size_t i) {
      compute({&stored[i * from_bytes], from_bytes}, positions[i], arrays[0] + i * to_bytes);
    });
  }

 protected:
  ComputedField(std::unique_ptr<Dataset> data, int threads) : DatasetView(std::move(data)), pool_(threads) {}

 private:
  virtual void compute(std::span<const std::byte> stored, std::int64_t position, std::byte* into) const = 0;

  mutable ThreadPool pool_;
};

class ReshapedImages final : public ComputedField {
 public:
  ReshapedImages(std::unique_ptr<Dataset> data, const DataSource& source, int threads)
      : ComputedField(std::move(data), threads), framing_(source, source.images, true), shape_(fields_[0].shape) {
    Field& image = fields_.front();
    if (shape_.size() == 2) shape_.insert(shape_.begin(), 1);
    if (shape_.size() != 3) {
      refuse("{}: '{}' has samples of shape {}, but the options for images need channels, height and width", locate(0),
             image.name, to_string(image.shape));
    }
    for (const Field& other : std::span(fields_).subspan(1)) {
      const bool is_map =
          other.shape.size() >= 2 && std::equal(shape_.begin() + 1, shape_.end(), other.shape.end() - 2);
      if (is_map && reshapes(source.images)) {
        refuse("{}: '{}' has the size of '{}', and would not be resized, cropped or flipped with it", locate(0),
               other.name, image.name);
      }
    }
    const auto channels = source.images.channels;
    const ImageSize size = naming_the_data([&] { return framing_.view({shape_[1], shape_[2]}, 0).size; });
    image.shape = {channels ? channel_count(*channels) : shape_[0], size.height, size.width};
  }

  bool is_augmented() const override { return framing_.is_random(); }

 private:
  /// All samples have one shape, so what is wrong with one is wrong with the first.
  template <typename Work>
  auto naming_the_data(const Work& work) const -> decltype(work()) {
    try {
      return work();
    } catch (const InputError& error) {
      refuse("{}: {}", locate(0), error.what());
    }
  }

  void compute(std::span<const std::byte> stored, std::int64_t position, std::byte* into) const override {
    naming_the_data([&] {
      Picture picture({{reinterpret_cast<const char*>(stored.data()), stored.size()}, shape_, fields_.front().type});
      picture.draw(framing_.view(picture.size(), position), framing_.options().channels, into);
    });
  }

  Framing framing_;
  Shape shape_;  // as stored
};

class Normalized final : public ComputedField {
 public:
  Normalized(std::unique_ptr<Dataset> data, const ImageOptions& options) : ComputedField(std::move(data), 1) {
    Field& field = fields_.front();
    const std::size_t channels = field.shape.empty() ? 1 : field.shape.front();
    const auto per_channel = [&](const char* flag, const std::vector<float>& given, float otherwise) {
      if (given.size() > 1 && given.size() != channels) {
        refuse("{} has {} values, but '{}' has samples of shape {}", flag, given.size(), field.name,
               to_string(field.shape));
      }
      return given.size() > 1 ? given : std::vector(channels, given.empty() ? otherwise : given.front());
    };
    mean_ = per_channel("--mean", options.mean, 0);
    scale_ = per_channel("--scale", options.scale, 1);
    field.type = ElementType::f32;
  }

 private:
  void compute(std::span<const std::byte> stored, std::int64_t /*position*/, std::byte* into) const override {
    const auto apply = [&](const auto* from) {
      const auto count = stored.size() / sizeof *from / mean_.size();
      auto* to = reinterpret_cast<float*>(into);
      for (std::size_t channel = 0; channel < mean_.size(); ++channel, from += count) {
        to = std::transform(from, from + count, to, [mean = mean_[channel], scale = scale_[channel]](float value) {
          return (value - mean) * scale;
        });
      }
    };
    if (inner().fields().front().type == ElementType::u8) {
      apply(reinterpret_cast<const std::uint8_t*>(stored.data()));
    } else {
      apply(reinterpret_cast<const float*>(stored.data()));
    }
  }

  std::vector<float> mean_;
  std::vector<float> scale_;
};

}  // namespace

bool reshapes(const ImageOptions& options) {
  return options.resize || options.shorter_side > 0 || options.padding > 0 || options.crop || options.least_area > 0 ||
         options.mirror;
}

std::unique_ptr<Dataset> decode_images(std::unique_ptr<ImageStore> store, const DataSource& source, int threads) {
  return std::make_unique<DecodedImages>(std::move(store), source, threads);
}

std::unique_ptr<Dataset> reshape_images(std::unique_ptr<Dataset> data, const DataSource& source, int threads) {
  if (!reshapes(source.images) && !source.images.channels) return data;
  return std::make_unique<ReshapedImages>(std::move(data), source, threads);
}

std::unique_ptr<Dataset> normalize(std::unique_ptr<Dataset> data, const ImageOptions& options) {
  if (options.mean.empty() && options.scale.empty()) return data;
  return std::make_unique<Normalized>(std::move(data), options);
}

}  // namespace windlass::images
