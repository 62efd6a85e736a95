#include <png.h>

#include <algorithm>
#include <new>

#include "base/fail.hpp"
#include "data/images/codec.hpp"

namespace windlass::images {
namespace {

// As for JPEG, errors are thrown through the library.
[[noreturn]] void fail(png_structp, png_const_charp message) { refuse("cannot read this PNG: {}", message); }

void take_bytes(png_structp png, png_bytep into, std::size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) refuse("the PNG is truncated");
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(into), count));
}

struct Reader {
  Reader() = default;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
};

class Png final : public Decoder {
 public:
  explicit Png(std::string_view bytes) : rest_(bytes) {
    if (reader_.info == nullptr) throw std::bad_alloc();
    png_set_read_fn(reader_.png, &rest_, take_bytes);
    // Profiles, gamma and text change no stored value, and may be compressed to any size.
    png_set_keep_unknown_chunks(reader_.png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(reader_.png, reader_.info);
    check_pixel_count(size());
    if (rest_.rfind("IEND") == std::string_view::npos) refuse("the PNG is truncated");
  }

  ImageSize size() const override {
    return {png_get_image_height(reader_.png, reader_.info), png_get_image_width(reader_.png, reader_.info)};
  }
  bool is_grey() const override { return (png_get_color_type(reader_.png, reader_.info) & PNG_COLOR_MASK_COLOR) == 0; }

  // All rows are decoded, whatever the region: only then are the checksums compared.
  Pixels decode(Channels channels, int /*reduction*/, Region /*region*/, std::vector<std::uint8_t>& buffer) override {
    png_structp png = reader_.png;
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    if (channels != Channels::grey) {
      png_set_gray_to_rgb(png);
      png_set_filler(png, 0, PNG_FILLER_AFTER);
      if (channels == Channels::bgr) png_set_bgr(png);
    } else if (!is_grey()) {
      png_set_rgb_to_gray_fixed(png, PNG_ERROR_ACTION_NONE, 29'900, 58'700);
    }
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, reader_.info);

    const auto [height, width] = size();
    const std::int64_t row_bytes = width * pixel_bytes(channels);
    expect(std::cmp_equal(png_get_rowbytes(png, reader_.info), row_bytes), "a PNG's rows have the size asked for");
    buffer.resize(std::max<std::size_t>(buffer.size(), height * row_bytes));
    for (int pass = 0; pass < passes; ++pass) {
      for (std::int64_t row = 0; row < height; ++row) png_read_row(png, &buffer[row * row_bytes], nullptr);
    }
    png_read_end(png, nullptr);
    return {buffer.data(), 0, 0, row_bytes, pixel_bytes(channels)};
  }

 private:
  std::string_view rest_;
  Reader reader_;
};

}  // namespace

std::unique_ptr<Decoder> open_png(std::string_view bytes) { return std::make_unique<Png>(bytes); }

std::string encode_png(std::span<const std::uint8_t> pixels, ImageSize size) {
  const bool grey = std::ssize(pixels) == size.height * size.width;
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(size.width),
                  .height = static_cast<png_uint_32>(size.height),
                  .format = grey ? png_uint_32{PNG_FORMAT_GRAY} : PNG_FORMAT_BGR};
  png_alloc_size_t count = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(count, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &count, 0, pixels.data(), 0, nullptr) == 0) {
    refuse("cannot be written as a PNG: {}", image.message);
  }
  bytes.resize(count);
  return bytes;
}

}  // namespace windlass::images
