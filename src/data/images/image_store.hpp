#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "data/data_files.hpp"
#include "data/dataset.hpp"
#include "data/images/picture.hpp"

namespace windlass::images {

/// Numbered images of bytes, which may differ in size and kind. Any thread may call any method.
class ImageStore {
 public:
  virtual ~ImageStore() = default;

  /// At least 1.
  virtual std::int64_t size() const = 0;

  /// The result may point into `buffer`.
  virtual StoredImage image(std::int64_t sample, std::string& buffer) const = 0;

  /// All samples have one, or none has.
  virtual std::optional<std::int32_t> label(std::int64_t sample) const = 0;

  /// What each label stands for, if that is known.
  virtual std::vector<std::string> classes() const { return {}; }

  /// As for a Dataset.
  virtual std::string id(std::int64_t sample) const = 0;
  virtual std::string locate(std::int64_t sample) const = 0;
  virtual Blocking blocking() const { return {1, size()}; }

  /// Returns `use(picture, stored)`, and puts the sample's name before any complaint.
  template <typename Use>
  auto with_picture(std::int64_t sample, const Use& use) const {
    std::string buffer;
    const StoredImage stored = image(sample, buffer);
    try {
      Picture picture(stored);
      return use(picture, stored);
    } catch (const InputError& error) {
      refuse("{}: {}", locate(sample), error.what());
    }
  }
};

/// The samples that stand for all, when a data set's kind is judged: a few, spread evenly, starting with the first.
std::vector<std::int64_t> samples_to_probe(std::int64_t size);

/// Grey if all the readable probed images are, and otherwise BGR. Nothing if the first is raw, with other channels.
std::optional<Channels> usual_channels(const ImageStore& store);

/// Collective. Folders of images or of class folders, lists of `file label`, and single images.
/// A listed file that is absent is refused at once.
std::unique_ptr<ImageStore> open_image_files(const std::vector<std::string>& paths, const ImageOptions& options,
                                             HostGroup& host, Fetch fetch);

/// For one process. Null for data whose samples are all alike and raw, which `open_dataset` reads without options.
/// With `may_lack_files`, a listed file that is absent is refused only when it is read.
std::unique_ptr<ImageStore> open_image_store(const DataFiles& files, const ImageOptions& options, HostGroup& host,
                                             bool may_lack_files = false);

}  // namespace windlass::images
