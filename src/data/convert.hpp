#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/writers.hpp"

namespace windlass {

/// How an image is kept in an LMDB record.
enum class Encoding : std::uint8_t { raw, jpeg, png };

struct Conversion {
  /// IDX images if there are `labels`, CIFAR if the names end in .bin, and otherwise as in DataSource.
  std::vector<std::string> inputs;
  std::string labels;

  /// HDF5 if the name ends in .h5, .hdf5 or .hdf, and otherwise an LMDB folder.
  std::string out;
  Hdf5Layout layout;

  /// Takes only this many samples, from the start.
  std::optional<std::int64_t> limit;

  /// Where the mean sample goes, as Caffe's `mean_file`.
  std::string mean_file;

  /// Nothing in it is random.
  ImageOptions images;

  /// These four are for images alone. By default an LMDB keeps each file as it is, and changed images raw.
  std::optional<Encoding> encoding;
  int quality = 95;  // of JPEG
  bool shuffle = false;
  bool skip_broken = false;

  int threads = 1;

  /// Called from any thread, but from one at a time.
  std::function<void(std::int64_t done, std::int64_t total)> on_progress = [](std::int64_t, std::int64_t) {};
  std::function<void(const std::string& line)> on_note = [](const std::string&) {};
};

/// Copies the fields `data` and `label`, and returns the number of samples written.
std::int64_t convert(const Conversion& job);

}  // namespace windlass
