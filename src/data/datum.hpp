#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/shape.hpp"

namespace windlass {

/// Channels, height and width.
using DatumShape = std::array<std::int32_t, 3>;

/// Caffe's record of one sample.
struct Datum {
  DatumShape shape{};
  std::int32_t label = 0;
  bool encoded = false;
  std::string_view bytes;       // points into the record
  std::size_t float_count = 0;  // the floats count only if there are no bytes

  ElementType type() const { return bytes.empty() ? ElementType::f32 : ElementType::u8; }
  std::size_t value_count() const { return bytes.empty() ? float_count : bytes.size(); }

  /// Whether both are raw, and of one shape and type.
  bool is_like(const Datum& other) const {
    return !encoded && !other.encoded && shape == other.shape && type() == other.type() &&
           value_count() == other.value_count();
  }
};

/// For a sample of at most three dimensions. A vector becomes channels, and a matrix one channel.
DatumShape datum_shape(const Shape& sample);

/// Nothing if the record is not in protobuf's wire format. Copies as many of its floats as fit into `floats`.
std::optional<Datum> parse_datum(std::string_view record, std::span<std::byte> floats = {});

/// Replaces `record` with the bytes that Caffe would write. `values` are u8 or f32.
void serialize_datum(DatumShape shape, ElementType type, std::span<const std::byte> values, std::int32_t label,
                     std::string& record);
void serialize_encoded_datum(std::string_view image, std::int32_t label, std::string& record);

/// A BlobProto of one sample, as Caffe's mean files are.
std::string serialize_blob(DatumShape shape, std::span<const float> values);

}  // namespace windlass
