#include <algorithm>
#include <array>
#include <cstdio>  // jpeglib.h needs it first
#include <cstdlib>
#include <new>

#include "base/fail.hpp"
#include "data/images/codec.hpp"

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace windlass::images {
namespace {

using namespace std::string_view_literals;

constexpr int kMaxScans = 256;  // each is a pass over the whole image, and real files have about ten
constexpr int kExifMarker = JPEG_APP0 + 1;

// The handlers throw through the library, whose frames have unwind tables on every Linux ABI and own nothing.
[[noreturn]] void fail(j_common_ptr codec) {
  if (codec->err->msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  refuse("cannot read this JPEG: {}", message.data());
}

/// After most warnings the library would go on with made-up pixels. These few are common, and harm none.
void fail_on_damage(j_common_ptr codec, int level) {
  constexpr std::array kHarmless{JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM, JWRN_NOT_SEQUENTIAL};
  if (level < 0 && std::ranges::count(kHarmless, codec->err->msg_code) == 0) fail(codec);
}

void limit_scans(j_common_ptr codec) {
  if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > kMaxScans) {
    refuse("the JPEG is past the limit of {} scans", kMaxScans);
  }
}

/// Owns a jpeg_compress_struct or a jpeg_decompress_struct.
template <typename Codec>
class Owned : public Codec {
 public:
  Owned() : Codec{} {
    this->err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;
    errors_.emit_message = fail_on_damage;
  }
  ~Owned() { jpeg_destroy(reinterpret_cast<j_common_ptr>(static_cast<Codec*>(this))); }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

 private:
  jpeg_error_mgr errors_{};
};

/// In place. CMYK is stored inverted, as Adobe's programs write it and as OpenCV and Pillow read it.
void convert_cmyk(std::uint8_t* row, std::int64_t width, Channels channels) {
  for (std::int64_t x = 0; x < width; ++x) {
    std::uint8_t* pixel = &row[4 * x];
    const auto colour = [&](int ink) { return (pixel[ink] * pixel[3] + 127) / 255; };
    const int red = colour(0);
    const int green = colour(1);
    const int blue = colour(2);
    if (channels == Channels::grey) {
      row[x] = (299 * red + 587 * green + 114 * blue + 500) / 1000;
    } else {
      pixel[0] = channels == Channels::bgr ? blue : red;
      pixel[1] = green;
      pixel[2] = channels == Channels::bgr ? red : blue;
    }
  }
}

class Jpeg final : public Decoder {
 public:
  explicit Jpeg(std::string_view bytes) {
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg_, kExifMarker, 0xffff);
    jpeg_read_header(&jpeg_, TRUE);
    check_pixel_count(size());
    // Decoding stops below a crop, so it would find a missing end only now and then.
    const auto scans = bytes.substr(bytes.size() - jpeg_.src->bytes_in_buffer);
    if (scans.rfind("\xff\xd9") == std::string_view::npos) refuse("the JPEG is truncated");
  }

  ImageSize size() const override { return {jpeg_.image_height, jpeg_.image_width}; }
  bool is_grey() const override { return jpeg_.num_components == 1; }
  int most_reduction() const override { return 8; }

  std::string_view exif() const {
    constexpr auto kPrefix = "Exif\0\0"sv;
    for (const auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view bytes(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (bytes.starts_with(kPrefix)) return bytes.substr(kPrefix.size());
    }
    return {};
  }

  Pixels decode(Channels channels, int reduction, Region region, std::vector<std::uint8_t>& buffer) override {
    constexpr std::array kSpaces{JCS_GRAYSCALE, JCS_EXT_BGRX, JCS_EXT_RGBX};
    const bool cmyk = jpeg_.num_components == 4;
    jpeg_.out_color_space = cmyk ? JCS_CMYK : kSpaces.at(static_cast<std::size_t>(channels));
    jpeg_.scale_num = 1;
    jpeg_.scale_denom = reduction;
    jpeg_start_decompress(&jpeg_);

    // Colour is interpolated from neighbouring pixels, so without this margin the edges would depend on the crop.
    constexpr std::int64_t kMargin = 4;
    const Range columns =
        overlap({region.columns.begin - kMargin, region.columns.end + kMargin}, {0, jpeg_.output_width});
    auto left = static_cast<JDIMENSION>(columns.begin);
    auto width = static_cast<JDIMENSION>(columns.size());
    jpeg_crop_scanline(&jpeg_, &left, &width);
    if (region.rows.begin > 0) jpeg_skip_scanlines(&jpeg_, region.rows.begin);

    const std::int64_t row_bytes = std::int64_t{width} * jpeg_.output_components;
    buffer.resize(std::max<std::size_t>(buffer.size(), region.rows.size() * row_bytes));
    std::vector<JSAMPROW> rows(region.rows.size());
    for (std::size_t row = 0; row < rows.size(); ++row) rows[row] = &buffer[row * row_bytes];
    for (std::size_t done = 0; done < rows.size();) {
      const auto count = jpeg_read_scanlines(&jpeg_, &rows[done], rows.size() - done);
      expect(count > 0, "a region lies inside its image");
      done += count;
    }
    if (cmyk) {
      for (JSAMPROW row : rows) convert_cmyk(row, width, channels);
    }
    return {buffer.data(), region.rows.begin, left, row_bytes, pixel_bytes(channels)};
  }

 private:
  jpeg_progress_mgr progress_{.progress_monitor = limit_scans};
  Owned<jpeg_decompress_struct> jpeg_;
};

/// Collects a compressor's output in a string.
struct Destination : jpeg_destination_mgr {
  Destination() : jpeg_destination_mgr{} {
    init_destination = [](j_compress_ptr jpeg) { grow(jpeg); };
    empty_output_buffer = grow;
    term_destination = [](j_compress_ptr jpeg) { of(jpeg).resize(of(jpeg).size() - jpeg->dest->free_in_buffer); };
  }

  static std::string& of(j_compress_ptr jpeg) { return static_cast<Destination*>(jpeg->dest)->bytes; }

  static boolean grow(j_compress_ptr jpeg) {
    const std::size_t used = of(jpeg).size();
    of(jpeg).resize(std::max<std::size_t>(2 * used, 65536));
    jpeg->dest->next_output_byte = reinterpret_cast<JOCTET*>(&of(jpeg)[used]);
    jpeg->dest->free_in_buffer = of(jpeg).size() - used;
    return TRUE;
  }

  std::string bytes;
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(std::string_view bytes) {
  auto jpeg = std::make_unique<Jpeg>(bytes);
  const auto exif = jpeg->exif();
  return turn_upright(std::move(jpeg), exif);
}

std::string encode_jpeg(std::span<const std::uint8_t> pixels, ImageSize size, int quality) {
  const auto row_bytes = pixels.size() / size.height;
  Destination destination;
  Owned<jpeg_compress_struct> jpeg;
  jpeg_create_compress(&jpeg);
  jpeg.dest = &destination;
  jpeg.image_height = size.height;
  jpeg.image_width = size.width;
  jpeg.input_components = static_cast<int>(row_bytes / size.width);
  jpeg.in_color_space = jpeg.input_components == 1 ? JCS_GRAYSCALE : JCS_EXT_BGR;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, quality, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  while (jpeg.next_scanline < jpeg.image_height) {
    auto* row = const_cast<JSAMPROW>(&pixels[jpeg.next_scanline * row_bytes]);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  return std::move(destination.bytes);
}

}  // namespace windlass::images
