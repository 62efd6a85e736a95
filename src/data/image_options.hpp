#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/arrays/array_options.hpp"

namespace windlass {

/// All zero where it stands for "none".
struct ImageSize {
  std::int64_t height = 0;
  std::int64_t width = 0;

  explicit operator bool() const { return height > 0; }
  bool operator==(const ImageSize&) const = default;
};

/// "480x640"
std::string to_string(ImageSize size);

enum class Channels : std::uint8_t { grey, bgr, rgb };

/// How images become samples, in the order of the steps. What is left unset is not done.
struct ImageOptions {
  std::string root;     // the folder that a list's names start from
  std::string classes;  // a folder of class folders, or a file of their names, that numbers the classes

  std::optional<Channels> channels;  // by default BGR, or grey if a sample of the images is all grey
  ImageSize resize;                  // as OpenCV's linear resize, and so as Caffe
  bool antialias = false;            // or as Pillow's, for a model from PyTorch
  std::int64_t shorter_side = 0;     // or keeping the proportions, as Pillow's bilinear resize
  std::int64_t padding = 0;          // in training: zeros on each side, before the crop
  ImageSize crop;                    // random in training, and otherwise centred
  float least_area = 0;              // in training: resizes a random part, of at least this share, to `crop`
  bool mirror = false;               // in training: flips half of the samples
  std::vector<float> mean;           // one value, or one for each channel
  std::vector<float> scale;          // likewise; applied after the mean

  ArrayOptions arrays;  // for HDF5, before any of the above

  bool operator==(const ImageOptions&) const = default;
};

/// Sets what a flag such as "--resize" stands for. Refuses a value that it does not take.
void set_image_option(ImageOptions& options, std::string_view flag, const std::string& value);

/// The flags and values from which `set_image_option` makes these options again.
std::vector<std::pair<std::string, std::string>> image_flags(const ImageOptions& options);

}  // namespace windlass
