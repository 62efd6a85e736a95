#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "base/shape.hpp"
#include "data/images/codec.hpp"
#include "data/images/view.hpp"

namespace windlass::images {

/// An image as a data set keeps it.
struct StoredImage {
  std::string_view bytes;
  Shape shape;  // [C, H, W] of raw values, whose colours are in BGR order; empty if the bytes are encoded
  ElementType type = ElementType::u8;
};

/// A stored image of either kind, ready to draw. What is wrong with it is an InputError that does not name it.
class Picture {
 public:
  /// The image's bytes must outlive this.
  explicit Picture(StoredImage stored);

  ImageSize size() const { return size_; }

  /// As it is stored; 1 or 3 if it is encoded.
  std::int64_t channels() const;

  /// Writes [C, H, W] values of the stored type, decoding no more than the view needs. Without `wanted`, the channels
  /// stay as they are. Call this or `verify`, once.
  void draw(const View& view, std::optional<Channels> wanted, std::byte* into);

  /// Finds any damage that drawing could, more quickly.
  void verify();

 private:
  void draw_raw(const View& view, std::optional<Channels> wanted, std::byte* into) const;

  StoredImage stored_;
  std::unique_ptr<Decoder> decoder_;  // null for raw values
  ImageSize size_;
};

}  // namespace windlass::images
