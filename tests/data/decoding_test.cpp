#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>

#include "data/images/picture.hpp"
#include "generators.hpp"
#include "image_helpers.hpp"
#include "storage/storage.hpp"

namespace windlass::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;

struct Gap {
  float most = 0;
  double mean = 0;
};

/// From what Pillow made of the same file: see fixtures/make_images.py.
Gap gap_to_pillow(const std::string& file, const std::vector<std::string>& flags, const std::string& expectation) {
  const auto ours = open_images(image_fixture(file), flags);
  const auto theirs = open({fixture("images.h5")}, {expectation});
  EXPECT_EQ(ours->fields()[0].shape, theirs->fields()[0].shape) << file;
  const auto expected = values(*theirs, 0);
  Gap gap;
  for (std::size_t i = 0; const float value : values(*ours, 0)) {
    const float distance = std::abs(value - expected.at(i++));
    gap.most = std::max(gap.most, distance);
    gap.mean += distance / static_cast<double>(expected.size());
  }
  return gap;
}

std::vector<std::uint8_t> drawn(const std::string& bytes, const images::View& view) {
  std::vector<std::uint8_t> pixels(3 * view.size.height * view.size.width);
  images::Picture({bytes}).draw(view, Channels::bgr, reinterpret_cast<std::byte*>(pixels.data()));
  return pixels;
}

images::View whole_view(const std::string& bytes, const ImageOptions& options = {}) {
  return images::choose_view(options, images::Picture({bytes}).size(), std::nullopt);
}

TEST(Decoding, EveryKindOfImageGivesPillowsPixelsInBgr) {
  int checked = 0;
  for (const std::string& name : storage::list(fixture("images"))) {
    if (name == "large.jpeg") continue;
    EXPECT_LE(gap_to_pillow(name, {"--channels", "bgr"}, name).most, name == "cmyk.jpg" ? 1 : 0) << name;
    ++checked;
  }
  EXPECT_EQ(checked, 20);
}

TEST(Decoding, GreyAndRgbAreGivenOnRequest) {
  EXPECT_LE(gap_to_pillow("colour.png", {"--channels", "grey"}, "as_grey").most, 1);
  EXPECT_LE(gap_to_pillow("alpha.png", {"--channels", "gray"}, "as_grey").most, 1);
  EXPECT_LT(gap_to_pillow("full.jpg", {"--channels", "grey"}, "as_grey").mean, 2);
  EXPECT_EQ(gap_to_pillow("deep.png", {}, "as_grey").most, 0);
  for (const auto* name : {"halved.jpg", "cmyk.jpg", "palette.png"}) {
    auto bgr = values(*open_images(image_fixture(name)), 0);
    std::swap_ranges(bgr.begin(), bgr.begin() + 37 * 53, bgr.end() - 37 * 53);
    EXPECT_EQ(values(*open_images(image_fixture(name), {"--channels", "rgb"}), 0), bgr) << name;
  }
}

TEST(Decoding, ResizingAgreesWithPillow) {
  EXPECT_LE(gap_to_pillow("colour.png", {"--resize", "16"}, "shorter16").most, 1);
  EXPECT_LE(gap_to_pillow("colour.png", {"--resize", "50"}, "shorter50").most, 1);
  EXPECT_LE(gap_to_pillow("colour.png", {"--resize", "11x20"}, "exact11x20").most, 1);
  // These two are decoded at a half and an eighth of their size.
  EXPECT_LT(gap_to_pillow("large.jpeg", {"--resize", "90"}, "large_shorter90").mean, 0.8);
  EXPECT_LT(gap_to_pillow("large.jpeg", {"--resize", "24"}, "large_shorter24").mean, 1.5);
}

RC_GTEST_PROP(Decoding, ACropDecodedAloneIsThatPartOfTheWhole, ()) {
  const auto bytes = contents(image_fixture(*rc::gen::elementOf(storage::list(fixture("images")))));
  ImageOptions options{.shorter_side = *rc::gen::element(0, 0, 0, 5, 23, 64)};
  const auto whole = whole_view(bytes, options);
  options.crop = {between(1, whole.size.height), between(1, whole.size.width)};
  options.mirror = true;
  const auto view =
      images::choose_view(options, images::Picture({bytes}).size(), RandomKey{*rc::gen::arbitrary<std::uint64_t>()});
  const auto all = drawn(bytes, whole);
  const auto top = std::llround(view.rows.start / view.rows.step);
  const auto left = std::llround(view.columns.start / view.columns.step);
  int most = 0;
  for (std::int64_t i = 0; const int value : drawn(bytes, view)) {
    const auto x = i % view.size.width;
    const auto y = i / view.size.width % view.size.height;
    const auto channel = i++ / (view.size.width * view.size.height);
    const auto column = left + (view.mirrored ? view.size.width - 1 - x : x);
    most = std::max(most, std::abs(value - all[(channel * whole.size.height + top + y) * whole.size.width + column]));
  }
  RC_ASSERT(most <= (options.shorter_side > 0 ? 1 : 0));
}

TEST(Decoding, ATruncatedImageIsNamedEvenIfTheCropLiesBeforeTheCut) {
  const ScratchFolder folder;
  for (const auto* name : {"halved.jpg", "progressive.jpg", "turned6.jpg", "colour.png"}) {
    const auto bytes = contents(image_fixture(name));
    for (std::size_t length = 0; length < bytes.size(); length += length + 40 < bytes.size() ? 37 : 1) {
      const auto file = folder.write(name, bytes.substr(0, length));
      EXPECT_THAT(refusal([&] { values(*open_images(file, {"--crop", "2"}), 0); }), HasSubstr(name + ": "s)) << length;
    }
  }
}

TEST(Decoding, DamageAndOtherFormatsAreNamedButHarmlessFlawsPass) {
  const ScratchFolder folder;
  const auto read = [&](const std::string& bytes) { return values(*open_images(folder.write("a.jpg", bytes)), 0); };
  const auto jpeg = contents(image_fixture("full.jpg"));
  auto png = contents(image_fixture("colour.png"));
  EXPECT_EQ(read(png), values(*open_images(image_fixture("colour.png")), 0));
  EXPECT_EQ(read(jpeg + "a trailer"), read(jpeg));
  EXPECT_EQ(read(jpeg.substr(0, 20) + "junk" + jpeg.substr(20)), read(jpeg));

  png[png.size() / 2] ^= 1;
  EXPECT_THAT(refusal([&] { read(png); }), HasSubstr("a.jpg: cannot read this PNG"));
  EXPECT_THAT(refusal([&] { read(jpeg.substr(0, jpeg.size() - 300) + "\xff\xd9"); }),
              AllOf(HasSubstr("a.jpg: cannot read this JPEG"), HasSubstr("premature end")));
  EXPECT_THAT(refusal([&] { read("<html>Not found"); }),
              HasSubstr("neither a JPEG nor a PNG: it starts with \"<html>"));
}

TEST(Decoding, LimitsAreRefusedBeforeAnyWork) {
  auto huge = contents(image_fixture("full.jpg"));
  huge.replace(huge.find("\xff\xc0") + 5, 4, "\x7f\xff\x7f\xff");
  EXPECT_THAT(refusal([&] { whole_view(huge); }), HasSubstr("32767x32767 pixels are past the limit"));
  EXPECT_THAT(refusal([&] { whole_view(ruled_png({1, 200}), {.shorter_side = 16000}); }), HasSubstr("past the limit"));

  // The first scan sets the DC coefficients, and may be repeated without contradiction once it has no low bits to come.
  auto scans = contents(image_fixture("progressive.jpg"));
  const auto start = scans.find("\xff\xda");
  scans[start + 13] = 0;
  const auto scan = scans.substr(start, scans.find("\xff\xc4", start) - start);
  scans.resize(start);
  for (int i = 0; i < 300; ++i) scans += scan;
  scans += "\xff\xd9";
  EXPECT_THAT(refusal([&] { drawn(scans, whole_view(scans)); }), HasSubstr("past the limit of 256 scans"));
}

RC_GTEST_PROP(Decoding, ChangedBytesGiveAnImageOrARefusal, ()) {
  auto bytes = contents(image_fixture(*rc::gen::elementOf(storage::list(fixture("images")))));
  for (auto count = between(1, 4); count > 0; --count) bytes[between(0, std::ssize(bytes) - 1)] ^= between(1, 255);
  std::size_t size = 0;
  const auto message =
      refusal([&] { size = drawn(bytes, whole_view(bytes, {.shorter_side = 9, .crop = {8, 8}})).size(); });
  RC_ASSERT((size == 192) == (message == "nothing was refused"));
}

}  // namespace
}  // namespace windlass::testing
