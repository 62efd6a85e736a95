#include "data/image_options.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <limits>

#include "base/fail.hpp"
#include "data/number_lists.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kMaxSide = 16384;
constexpr std::array<std::string_view, 3> kChannelNames{"grey", "bgr", "rgb"};

}  // namespace

std::string to_string(ImageSize size) { return fmt::format("{}x{}", size.height, size.width); }

void set_image_option(ImageOptions& options, std::string_view flag, const std::string& value) {
  const auto require = [&](bool holds, std::string_view expected) {
    if (!holds) refuse("{} {}: expected {}", flag, value, expected);
  };
  const auto sides = [&] {
    const auto found = numbers_in<std::int64_t>(value, 'x', 1, kMaxSide);
    require(found.size() == 1 || found.size() == 2, fmt::format("N or HEIGHTxWIDTH, from 1 to {}", kMaxSide));
    return found;
  };
  if (flag == "--image-root") {
    options.root = value;
  } else if (flag == "--classes") {
    options.classes = value;
  } else if (flag == "--channels") {
    const auto index = std::ranges::find(kChannelNames, value == "gray" ? "grey" : value) - kChannelNames.begin();
    require(index < std::ssize(kChannelNames), "grey|bgr|rgb");
    options.channels = static_cast<Channels>(index);
  } else if (flag == "--resize") {
    const auto found = sides();
    options.shorter_side = found.size() == 1 ? found[0] : 0;
    options.resize = found.size() == 2 ? ImageSize{found[0], found[1]} : ImageSize{};
  } else if (flag == "--crop") {
    const auto found = sides();
    options.crop = {found.front(), found.back()};
  } else if (flag == "--pad") {
    const auto found = numbers_in<std::int64_t>(value, ',', 0, kMaxSide);
    require(found.size() == 1, fmt::format("a whole number from 0 to {}", kMaxSide));
    options.padding = found[0];
  } else if (flag == "--random-resized-crop") {
    const auto found = numbers_in(value, ',', std::numeric_limits<float>::min(), 1.0F);
    require(found.size() == 1, "the least share of the area, above 0 and at most 1, such as 0.08");
    options.least_area = found[0];
  } else if (flag == "--mirror") {
    options.mirror = true;
  } else if (flag == "--mean" || flag == "--scale") {
    auto& values = flag == "--mean" ? options.mean : options.scale;
    values = numbers_in(value, ',', std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max());
    require(!values.empty(), "a number, or one for each channel with commas between them");
  } else if (!set_array_option(options.arrays, flag, value)) {
    refuse("{} is no option for images", flag);
  }
}

std::vector<std::pair<std::string, std::string>> image_flags(const ImageOptions& options) {
  auto flags = array_flags(options.arrays);
  const auto add = [&](const char* flag, auto value) { flags.emplace_back(flag, fmt::format("{}", std::move(value))); };
  if (!options.root.empty()) add("--image-root", options.root);
  if (!options.classes.empty()) add("--classes", options.classes);
  if (options.channels) add("--channels", kChannelNames.at(static_cast<std::size_t>(*options.channels)));
  if (options.resize) add("--resize", to_string(options.resize));
  if (options.shorter_side > 0) add("--resize", options.shorter_side);
  if (options.padding > 0) add("--pad", options.padding);
  if (options.crop) add("--crop", to_string(options.crop));
  if (options.least_area > 0) add("--random-resized-crop", options.least_area);
  if (options.mirror) add("--mirror", "");
  if (!options.mean.empty()) add("--mean", fmt::join(options.mean, ","));
  if (!options.scale.empty()) add("--scale", fmt::join(options.scale, ","));
  return flags;
}

}  // namespace windlass
