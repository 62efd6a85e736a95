#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/range.hpp"
#include "data/image_options.hpp"

// JPEG and PNG. What is wrong with an image is an InputError, to which the caller adds the image's name.
namespace windlass::images {

inline constexpr std::int64_t kMaxPixels = std::int64_t{1} << 27;
inline constexpr std::size_t kMaxFileBytes = std::size_t{1} << 29U;

struct Region {
  Range rows;
  Range columns;
};

/// Some rows of an image, in memory that another owns. A pixel is one byte, or four: three colours and one unused.
struct Pixels {
  const std::uint8_t* first = nullptr;  // the pixel at (top, left)
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t row_bytes = 0;
  int pixel_bytes = 1;

  const std::uint8_t* at(std::int64_t row, std::int64_t column) const {
    return first + (row - top) * row_bytes + (column - left) * pixel_bytes;
  }
};

inline int channel_count(Channels channels) { return channels == Channels::grey ? 1 : 3; }
inline int pixel_bytes(Channels channels) { return channels == Channels::grey ? 1 : 4; }

/// An image whose header has been read. Its bytes must outlive it.
class Decoder {
 public:
  virtual ~Decoder() = default;

  virtual ImageSize size() const = 0;
  virtual bool is_grey() const = 0;

  /// The image can be decoded smaller by any power of two up to this, with sides rounded up.
  virtual int most_reduction() const { return 1; }

  /// Decodes at least `region` of the reduced image into `buffer`. Call it once.
  virtual Pixels decode(Channels channels, int reduction, Region region, std::vector<std::uint8_t>& buffer) = 0;
};

/// Tells the format by the contents. Refuses an image that is cut short, or has more than kMaxPixels.
std::unique_ptr<Decoder> open_image(std::string_view bytes);
std::unique_ptr<Decoder> open_jpeg(std::string_view bytes);
std::unique_ptr<Decoder> open_png(std::string_view bytes);

/// Shows `stored` as the orientation in this EXIF data says.
std::unique_ptr<Decoder> turn_upright(std::unique_ptr<Decoder> stored, std::string_view exif);

void check_pixel_count(ImageSize size);

/// Each takes whole pixels, grey or BGR, row after row.
std::string encode_jpeg(std::span<const std::uint8_t> pixels, ImageSize size, int quality);
std::string encode_png(std::span<const std::uint8_t> pixels, ImageSize size);

}  // namespace windlass::images
