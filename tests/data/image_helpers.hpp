#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "data/images/codec.hpp"
#include "helpers.hpp"

namespace windlass::testing {

/// A PNG whose blue is the row + 1, whose green is the column + 1, and whose red is `mark`.
inline std::string ruled_png(ImageSize size, int mark = 0) {
  std::vector<std::uint8_t> pixels;
  for (int row = 1; row <= size.height; ++row) {
    for (int column = 1; column <= size.width; ++column) {
      for (const int value : {row, column, mark}) pixels.push_back(value);
    }
  }
  return images::encode_png(pixels, size);
}

inline std::string image_fixture(const std::string& name) { return fixture("images/" + name); }

/// From words such as "--crop", "8". A flag without a value takes "".
inline ImageOptions image_options(const std::vector<std::string>& words) {
  ImageOptions options;
  for (std::size_t i = 0; i < words.size(); i += 2) set_image_option(options, words[i], words.at(i + 1));
  return options;
}

inline std::unique_ptr<Dataset> open_source(const DataSource& source, int threads = 1) {
  static const auto host = solitary_host_group();
  return open_dataset(source, *host, {.threads = threads});
}

inline std::unique_ptr<Dataset> open_images(const std::string& location, const std::vector<std::string>& flags = {}) {
  return open_source({.locations = {location}, .images = image_options(flags)});
}

inline std::vector<std::string> ids_of(const Dataset& data) {
  std::vector<std::string> ids(data.size());
  for (std::int64_t sample = 0; sample < data.size(); ++sample) ids[sample] = data.id(sample);
  return ids;
}

}  // namespace windlass::testing
