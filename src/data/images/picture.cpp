#include "data/images/picture.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fail.hpp"
#include "base/portable.hpp"
#include "data/images/resample.hpp"

namespace windlass::images {
namespace {

std::vector<std::uint8_t>& decoding_buffer() {
  thread_local std::vector<std::uint8_t> buffer;
  return buffer;
}

/// Where the view's first pixel that is not padding lies in a plane.
std::int64_t first_filled(const View& view) {
  const Range columns = view.columns.filled;
  return view.rows.filled.begin * view.size.width + (view.mirrored ? view.size.width - columns.end : columns.begin);
}

Planes planes_at(std::byte* plane, const View& view) {
  return {reinterpret_cast<std::uint8_t*>(plane) + first_filled(view), view.size.width,
          view.size.height * view.size.width, view.mirrored};
}

void crop_floats(const char* from, std::int64_t width, const View& view, std::byte* plane) {
  if (view.rows.step != 1 || view.columns.step != 1) refuse("holds floats, and only images of bytes can be resized");
  const auto left = static_cast<std::int64_t>(view.columns.start) + view.columns.filled.begin;
  const auto count = view.columns.filled.size();
  float* to = reinterpret_cast<float*>(plane) + first_filled(view);
  for (auto y = view.rows.filled.begin; y < view.rows.filled.end; ++y, to += view.size.width) {
    const auto row = static_cast<std::int64_t>(view.rows.start) + y;
    std::memcpy(to, from + (row * width + left) * sizeof(float), count * sizeof(float));
    if (view.mirrored) std::reverse(to, to + count);
  }
}

}  // namespace

Picture::Picture(StoredImage stored) : stored_(std::move(stored)) {
  if (stored_.shape.empty()) {
    decoder_ = open_image(stored_.bytes);
    size_ = decoder_->size();
    return;
  }
  if (std::ranges::min(stored_.shape) < 1 ||
      stored_.bytes.size() != element_count(stored_.shape) * size_of(stored_.type)) {
    refuse("has the shape {} but holds {} values", to_string(stored_.shape),
           stored_.bytes.size() / size_of(stored_.type));
  }
  size_ = {stored_.shape[1], stored_.shape[2]};
  check_pixel_count(size_);
}

std::int64_t Picture::channels() const { return decoder_ ? (decoder_->is_grey() ? 1 : 3) : stored_.shape[0]; }

void Picture::draw(const View& view, std::optional<Channels> wanted, std::byte* into) {
  const auto filled = view.rows.filled.size() * view.columns.filled.size();
  if (const auto all = view.size.height * view.size.width; filled < all) {
    std::memset(into, 0, (wanted ? channel_count(*wanted) : channels()) * all * size_of(stored_.type));
  }
  if (filled == 0) return;
  if (!decoder_) {
    draw_raw(view, wanted, into);
    return;
  }
  const double shrinking = view.averages ? std::min(view.rows.step, view.columns.step) : 1;
  int reduction = decoder_->most_reduction();
  while (reduction > 1 && reduction > shrinking) reduction /= 2;
  const Taps rows(view.rows, view.averages, reduction);
  const Taps columns(view.columns, view.averages, reduction);
  const Pixels pixels = decoder_->decode(wanted.value_or(decoder_->is_grey() ? Channels::grey : Channels::bgr),
                                         reduction, {rows.reach(), columns.reach()}, decoding_buffer());
  resample(pixels, rows, columns, planes_at(into, view));
}

void Picture::draw_raw(const View& view, std::optional<Channels> wanted, std::byte* into) const {
  const auto count = wanted ? channel_count(*wanted) : channels();
  if (count != channels() && channels() != 1) refuse("has {} channels of raw values, not {}", channels(), count);
  const Taps rows(view.rows, view.averages, 1);
  const Taps columns(view.columns, view.averages, 1);
  const auto value_bytes = size_of(stored_.type);
  for (std::int64_t plane = 0; plane < count; ++plane) {
    const auto channel = channels() == 1 ? 0 : wanted == Channels::rgb ? 2 - plane : plane;
    const char* from = &stored_.bytes[channel * size_.height * size_.width * value_bytes];
    std::byte* to = into + plane * view.size.height * view.size.width * value_bytes;
    if (stored_.type == ElementType::u8) {
      resample({reinterpret_cast<const std::uint8_t*>(from), 0, 0, size_.width}, rows, columns, planes_at(to, view));
    } else {
      crop_floats(from, size_.width, view, to);
    }
  }
}

void Picture::verify() {
  if (!decoder_) return;
  const std::int64_t reduction = decoder_->most_reduction();
  decoder_->decode(Channels::grey, decoder_->most_reduction(), {{0, ceil_div(size_.height, reduction)}, {0, 1}},
                   decoding_buffer());
}

}  // namespace windlass::images
