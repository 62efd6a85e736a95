#include "data/datum.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace windlass {
namespace {

static_assert(std::endian::native == std::endian::little, "floats are copied as they lie in the record");

enum class Wire : std::uint8_t { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };

constexpr std::uint64_t tag(std::uint64_t field, Wire wire) { return field * 8 + static_cast<std::uint64_t>(wire); }

constexpr auto kChannels = tag(1, Wire::varint);
constexpr auto kHeight = tag(2, Wire::varint);
constexpr auto kWidth = tag(3, Wire::varint);
constexpr auto kBytes = tag(4, Wire::sized);
constexpr auto kLabel = tag(5, Wire::varint);
constexpr auto kFloat = tag(6, Wire::fixed32);
constexpr auto kPackedFloats = tag(6, Wire::sized);
constexpr auto kEncoded = tag(7, Wire::varint);

bool take_varint(std::string_view& rest, std::uint64_t& value) {
  value = 0;
  for (unsigned shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

bool take_bytes(std::string_view& rest, std::uint64_t count, std::string_view& bytes) {
  if (count > rest.size()) return false;
  bytes = rest.substr(0, count);
  rest.remove_prefix(count);
  return true;
}

struct WireField {
  std::uint64_t tag = 0;
  std::uint64_t number = 0;
  std::string_view bytes;
};

bool take_field(std::string_view& rest, WireField& field) {
  if (!take_varint(rest, field.tag) || field.tag < tag(1, Wire::varint)) return false;
  switch (static_cast<Wire>(field.tag % 8)) {
    case Wire::varint:
      return take_varint(rest, field.number);
    case Wire::fixed64:
      return take_bytes(rest, 8, field.bytes);
    case Wire::sized:
      return take_varint(rest, field.number) && take_bytes(rest, field.number, field.bytes);
    case Wire::fixed32:
      return take_bytes(rest, 4, field.bytes);
  }
  return false;
}

void put_number(std::uint64_t field_tag, std::uint64_t value, std::string& record) {
  record += static_cast<char>(field_tag);
  for (; value >= 0x80; value >>= 7U) record += static_cast<char>(value | 0x80U);
  record += static_cast<char>(value);
}

}  // namespace

DatumShape datum_shape(const Shape& sample) {
  DatumShape shape{1, 1, 1};
  std::ranges::copy(sample, shape.begin() + (sample.size() == 2 ? 1 : 0));
  return shape;
}

std::optional<Datum> parse_datum(std::string_view record, std::span<std::byte> floats) {
  Datum datum;
  const auto add_floats = [&](const char* values, std::size_t bytes) {
    const auto offset = datum.float_count * sizeof(float);
    if (bytes > 0 && offset + bytes <= floats.size()) std::memcpy(&floats[offset], values, bytes);
    datum.float_count += bytes / sizeof(float);
  };
  for (WireField field; !record.empty();) {
    if (!take_field(record, field)) return std::nullopt;
    switch (field.tag) {
      case kChannels:
      case kHeight:
      case kWidth:
        datum.shape[field.tag / 8 - 1] = static_cast<std::int32_t>(field.number);
        break;
      case kBytes:
        datum.bytes = field.bytes;
        break;
      case kLabel:
        datum.label = static_cast<std::int32_t>(field.number);
        break;
      case kFloat:
        add_floats(field.bytes.data(), sizeof(float));
        break;
      case kPackedFloats:
        if (field.bytes.size() % sizeof(float) != 0) return std::nullopt;
        add_floats(field.bytes.data(), field.bytes.size());
        break;
      case kEncoded:
        datum.encoded = field.number != 0;
        break;
      default:  // an unknown field, which protobuf skips too
        break;
    }
  }
  return datum;
}

void serialize_datum(DatumShape shape, ElementType type, std::span<const std::byte> values, std::int32_t label,
                     std::string& record) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size());
  record.clear();
  put_number(kChannels, shape[0], record);
  put_number(kHeight, shape[1], record);
  put_number(kWidth, shape[2], record);
  if (type == ElementType::u8) {
    put_number(kBytes, bytes.size(), record);
    record += bytes;
  }
  put_number(kLabel, static_cast<std::uint64_t>(std::int64_t{label}), record);
  if (type == ElementType::u8) return;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(float)) {
    record += static_cast<char>(kFloat);
    record += bytes.substr(at, sizeof(float));
  }
}

void serialize_encoded_datum(std::string_view image, std::int32_t label, std::string& record) {
  record.clear();
  put_number(kBytes, image.size(), record);
  record += image;
  put_number(kLabel, static_cast<std::uint64_t>(std::int64_t{label}), record);
  put_number(kEncoded, 1, record);
}

std::string serialize_blob(DatumShape shape, std::span<const float> values) {
  std::string blob;
  std::uint64_t field = 0;
  for (const auto extent : {1, shape[0], shape[1], shape[2]}) put_number(tag(++field, Wire::varint), extent, blob);
  put_number(tag(++field, Wire::sized), values.size_bytes(), blob);
  return blob.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

}  // namespace windlass
