#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace windlass {

/// A contiguous dataset of an HDF5 file.
struct FrameDataset {
  enum class Type : std::uint8_t { f32, f64, i32, i64, u64, text };

  std::string path;  // such as "weights/values"
  Type type = Type::f32;
  std::vector<std::int64_t> shape;  // of a text, its bytes with the closing zero
};

/// An HDF5 file without its datasets' values. The caller writes the file itself, so the library's lock is never held
/// while a disk works, and the library never meets a full one.
struct Hdf5Frame {
  std::string image;                  // the file's first bytes; all that follows is values, or zeros
  std::vector<std::int64_t> offsets;  // of each dataset's values, which take the place of what the image has there
  std::int64_t file_bytes = 0;
};

/// The root gets the attribute `format`, if that is given.
Hdf5Frame make_hdf5_frame(const std::vector<FrameDataset>& datasets, std::optional<int> format);

}  // namespace windlass
