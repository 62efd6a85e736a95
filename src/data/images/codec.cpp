#include "data/images/codec.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.hpp"

namespace windlass::images {
namespace {

using namespace std::string_view_literals;

constexpr auto kJpegSignature = "\xff\xd8\xff"sv;
constexpr auto kPngSignature = "\x89PNG\r\n\x1a\n"sv;

/// From 1, which is upright, to 8. EXIF that is damaged or says nothing gives 1.
std::uint64_t orientation_in(std::string_view tiff) {
  constexpr std::uint64_t kOrientationTag = 0x112;
  constexpr std::uint64_t kEntryBytes = 12;
  const bool little_endian = tiff.starts_with("II");
  const auto number = [&](std::uint64_t at, std::uint64_t bytes) {
    std::uint64_t value = 0;
    if (at + bytes > tiff.size()) return value;
    for (std::uint64_t i = 0; i < bytes; ++i) {
      value = value << 8U | static_cast<std::uint8_t>(tiff[at + (little_endian ? bytes - 1 - i : i)]);
    }
    return value;
  };
  const auto directory = number(4, 4);
  for (std::uint64_t entry = 0; entry < number(directory, 2); ++entry) {
    const auto at = directory + 2 + entry * kEntryBytes;
    const auto value = number(at + 8, 2);
    if (number(at, 2) == kOrientationTag && value >= 1 && value <= 8) return value;
  }
  return 1;
}

/// How an upright pixel is found in the stored image: its row and column are swapped, and then counted from the end.
struct Turn {
  bool transposes;
  bool reverses_rows;
  bool reverses_columns;
};

constexpr std::array<Turn, 7> kTurns{{{false, false, true},  // orientation 2
                                      {false, true, true},
                                      {false, true, false},
                                      {true, false, false},
                                      {true, true, false},
                                      {true, true, true},
                                      {true, false, true}}};

class Turned final : public Decoder {
 public:
  Turned(std::unique_ptr<Decoder> stored, Turn turn) : stored_(std::move(stored)), turn_(turn) {}

  ImageSize size() const override {
    const ImageSize size = stored_->size();
    return turn_.transposes ? ImageSize{size.width, size.height} : size;
  }
  bool is_grey() const override { return stored_->is_grey(); }

  // A reduced image's last pixels are partial, so reversing it would shift all the others.
  int most_reduction() const override {
    int most = stored_->most_reduction();
    while (stored_->size().height % most != 0 || stored_->size().width % most != 0) most /= 2;
    return most;
  }

  Pixels decode(Channels channels, int reduction, Region region, std::vector<std::uint8_t>& buffer) override {
    const ImageSize whole{stored_->size().height / reduction, stored_->size().width / reduction};
    std::vector<std::uint8_t> unturned;
    const Pixels from = stored_->decode(channels, reduction, {{0, whole.height}, {0, whole.width}}, unturned);
    const auto row_bytes = region.columns.size() * from.pixel_bytes;
    buffer.resize(region.rows.size() * row_bytes);
    std::uint8_t* to = buffer.data();
    for (auto y = region.rows.begin; y < region.rows.end; ++y) {
      for (auto x = region.columns.begin; x < region.columns.end; ++x) {
        const auto [row, column] = turn_.transposes ? std::pair(x, y) : std::pair(y, x);
        to = std::copy_n(from.at(turn_.reverses_rows ? whole.height - 1 - row : row,
                                 turn_.reverses_columns ? whole.width - 1 - column : column),
                         from.pixel_bytes, to);
      }
    }
    return {buffer.data(), region.rows.begin, region.columns.begin, row_bytes, from.pixel_bytes};
  }

 private:
  std::unique_ptr<Decoder> stored_;
  Turn turn_;
};

}  // namespace

std::unique_ptr<Decoder> open_image(std::string_view bytes) {
  if (bytes.starts_with(kJpegSignature)) return open_jpeg(bytes);
  if (bytes.starts_with(kPngSignature)) return open_png(bytes);
  if (bytes.empty()) refuse("the image is empty");
  refuse("is neither a JPEG nor a PNG: it starts with {:?}", bytes.substr(0, 12));
}

std::unique_ptr<Decoder> turn_upright(std::unique_ptr<Decoder> stored, std::string_view exif) {
  const auto orientation = orientation_in(exif);
  if (orientation == 1) return stored;
  return std::make_unique<Turned>(std::move(stored), kTurns.at(orientation - 2));
}

void check_pixel_count(ImageSize size) {
  if (size.height > kMaxPixels / std::max<std::int64_t>(size.width, 1)) {
    refuse("{} pixels are past the limit of {} for an image", to_string(size), kMaxPixels);
  }
}

}  // namespace windlass::images
