#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <hdf5.h>
#include <rapidcheck/gtest.h>

#include <fstream>
#include <numeric>
#include <set>

#include "data/hdf5_calls.hpp"
#include "data/statistics.hpp"
#include "generators.hpp"
#include "helpers.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;
using Flags = std::vector<std::pair<std::string, std::string>>;

struct Stored {
  std::string name;
  Shape shape;
  float first = 0;  // the values count up from this
  Shape chunk;
};

std::string write(const std::filesystem::path& path, const std::vector<Stored>& datasets) {
  using hdf5::Handle;
  const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *hdf5::unlocked_access()));
  for (const auto& [name, shape, first, chunk] : datasets) {
    const std::vector<hsize_t> extents(shape.begin(), shape.end());
    const Handle space(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
    const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
    const std::vector<hsize_t> chunk_extents(chunk.begin(), chunk.end());
    if (!chunk.empty()) H5Pset_chunk(*creation, static_cast<int>(chunk.size()), chunk_extents.data());
    const Handle set(H5Dcreate2(*file, name.c_str(), H5T_NATIVE_FLOAT, *space, H5P_DEFAULT, *creation, H5P_DEFAULT));
    std::vector<float> counting(element_count(shape));
    std::iota(counting.begin(), counting.end(), first);
    EXPECT_GE(H5Dwrite(*set, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, counting.data()), 0);
  }
  return path;
}

ImageOptions options_of(const Flags& flags) {
  ImageOptions options;
  for (const auto& [flag, value] : flags) set_image_option(options, flag, value);
  return options;
}

enum class For : std::uint8_t { training, testing };

std::unique_ptr<Dataset> open_with(const std::vector<std::string>& files, const std::vector<std::string>& inputs,
                                   const Flags& flags, For use = For::training, const ReaderOptions& reader = {}) {
  static const auto host = solitary_host_group();
  DataSource source{.locations = files, .fields = inputs, .images = options_of(flags)};
  if (use == For::training) source.augmentation = RandomKey{5};
  return open_dataset(source, *host, reader);
}

TEST(Arrays, ChannelsAreChosenJoinedAndNormalised) {
  const ScratchFolder folder;
  const auto file = write(folder / "a.h5", {{"levels", {2, 4, 2}}, {"surface", {2, 2}, 100}});
  const auto data =
      open_with({file}, {"x", "surface"},
                {{"--bind", "x=/levels[3, 0:2]"}, {"--bind", "x=surface"}, {"--normalize", "x=0,0,1,100:1,1,2,0.5"}});
  EXPECT_EQ(data->fields()[0].shape, (Shape{4, 2}));
  EXPECT_THAT(values(*data, 0, {1}), ElementsAre(14, 15, 8, 9, 4.5, 5, 4, 6));
  EXPECT_THAT(values(*data, 1, {1}), ElementsAre(102, 103));
}

TEST(Arrays, LaterStepsStayWithinTheirFile) {
  const ScratchFolder folder;
  const std::vector files{write(folder / "a.h5", {{"t", {5}}}), write(folder / "b.h5", {{"t", {2}, 10}}),
                          write(folder / "c.h5", {{"t", {4}, 20}})};
  const auto data = open_with(files, {"x", "y"}, {{"--bind", "x=t@-1"}, {"--bind", "x=t"}, {"--bind", "y=t@+2"}});
  EXPECT_THAT(values(*data, 0), ElementsAre(0, 1, 1, 2, 20, 21));
  EXPECT_THAT(values(*data, 1), ElementsAre(3, 4, 23));
  EXPECT_THAT(data->locate(2), HasSubstr("c.h5: row 1"));
  EXPECT_THAT(refusal([&] { open_with(files, {"y"}, {{"--bind", "y=t@5"}}); }), HasSubstr("no series of the 6 steps"));
}

TEST(Arrays, FilesOfOneSampleFormOneSeries) {
  const ScratchFolder folder;
  for (int day = 0; day < 9; ++day) {
    const auto first = static_cast<float>(10 * day);
    write(folder / fmt::format("{}.h5", day), {{"t", {2, 2}, first, {1, 2}}, {"label", {}, first}});
  }
  const auto data =
      open_with({folder / "*.h5"}, {"t", "y", "label"}, {{"--sample-per-file", ""}, {"--bind", "y=t[1]@1"}});
  EXPECT_EQ(data->size(), 8);
  EXPECT_THAT(values(*data, 0, {7}), ElementsAre(70, 71, 72, 73));
  EXPECT_THAT(values(*data, 1, {7}), ElementsAre(82, 83));
  EXPECT_THAT(values(*data, 2, {7}), ElementsAre(70));
  EXPECT_EQ(data->id(7), "7.h5");

  for (const char* name : {"t0.25.nc", "t0.5.nc"}) write(folder / name, {{"t", {2}}});
  EXPECT_EQ(open_with({folder / "*.nc"}, {"t", "y"}, {{"--sample-per-file", ""}, {"--bind", "y=t@1"}})->size(), 1);
  write(folder / "10.h5", {{"t", {2, 2}}});
  EXPECT_THAT(
      refusal([&] { open_with({folder / "*.h5"}, {"t", "y"}, {{"--sample-per-file", ""}, {"--bind", "y=t@1"}}); }),
      HasSubstr("10.h5 comes before"));
}

TEST(Arrays, UnsignedNumbersAndValidRangesFollowNetCdf) {
  using hdf5::Handle;
  const ScratchFolder folder;
  const std::string path = folder / "unsigned.h5";
  {
    const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *hdf5::unlocked_access()));
    const auto space = [](hsize_t count) { return Handle(H5Screate_simple(1, &count, nullptr)); };
    const Handle set(H5Dcreate2(*file, "t", H5T_NATIVE_INT16, *space(4), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    const std::array<std::uint16_t, 4> stored{5, 40000, 65535, 2};
    H5Dwrite(*set, H5T_NATIVE_INT16, H5S_ALL, H5S_ALL, H5P_DEFAULT, stored.data());
    const auto note = [&](const char* name, hid_t type, hsize_t count, const void* values) {
      H5Awrite(*Handle(H5Acreate2(*set, name, type, *space(count), H5P_DEFAULT, H5P_DEFAULT)), type, values);
    };
    const Handle text(H5Tcopy(H5T_C_S1));
    H5Tset_size(*text, 5);
    note("_Unsigned", *text, 1, "true");
    note("valid_range", H5T_NATIVE_INT16, 2, std::array<std::uint16_t, 2>{3, 65530}.data());
  }
  EXPECT_THAT(values(*open({path}, {"t"}), 0), ElementsAre(5, 40000, 0, 0));
}

TEST(Arrays, APlainNanIsMissingOnlyWhereAMaskIsBound) {
  const ScratchFolder folder;
  const auto file = write(folder / "nan.h5", {{"t", {1, 1}, std::nanf("")}});
  EXPECT_THAT(values(*open_with({file}, {"t"}, {{"--normalize", "t=1:2"}}), 0), ElementsAre(::testing::IsNan()));
  const auto masked = open_with({file}, {"t", "mask"}, {{"--bind", "mask=valid:t"}});
  EXPECT_THAT(values(*masked, 0), ElementsAre(0));
  EXPECT_THAT(values(*masked, 1), ElementsAre(0));
}

TEST(Arrays, AVirtualDatasetNeedsItsFiles) {
  using hdf5::Handle;
  const ScratchFolder folder;
  const auto source = write(folder / "source.h5", {{"t", {2}, 7}});
  const std::string path = folder / "virtual.h5";
  {
    const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *hdf5::unlocked_access()));
    const hsize_t rows = 2;
    const Handle space(H5Screate_simple(1, &rows, nullptr));
    const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_virtual(*creation, *space, "source.h5", "t", *space);
    const Handle set(H5Dcreate2(*file, "t", H5T_NATIVE_FLOAT, *space, H5P_DEFAULT, *creation, H5P_DEFAULT));
  }
  EXPECT_THAT(values(*open({path}, {"t"}), 0), ElementsAre(7, 8));
  std::filesystem::remove(source);
  EXPECT_THAT(refusal([&] { open({path}, {"t"}); }), HasSubstr("'t' needs source.h5"));
}

// The expected values are those that fixtures/make_netcdf.py prints.
TEST(Arrays, NetCdfIsUnpackedAndItsMissingValuesBecomeTheMean) {
  const auto file = fixture("climate.nc");
  const auto plain = open({file}, {"packed", "ocean/gaps", "unwritten"});
  EXPECT_THAT(values(*plain, 0), ElementsAre(271, 0, 272.5, 260, 280, 0));
  EXPECT_THAT(values(*plain, 1), ElementsAre(1, 2, 0, 4, 5, 6));
  EXPECT_THAT(values(*plain, 2), ElementsAre(7, 7, 0, 7, 7, 0));

  const auto data =
      open_with({file}, {"packed", "mask"}, {{"--bind", "mask=valid:packed"}, {"--normalize", "packed=270:10"}});
  EXPECT_THAT(values(*data, 0), ElementsAre(FloatEq(0.1F), 0, 0.25, -1, 1, 0));
  EXPECT_THAT(values(*data, 1), ElementsAre(1, 0, 1, 1, 1, 0));
}

TEST(Arrays, StatisticsLeaveMissingValuesOut) {
  const auto text =
      describe_values({fixture("climate.nc")}, options_of({{"--bind", "x=packed"}, {"--bind", "x=unwritten"}}));
  EXPECT_THAT(text, HasSubstr("--normalize x=270.875,7:7.14471,1\n"));
  EXPECT_THAT(text, ::testing::ContainsRegex("260 +280 +2\n"));
}

/// A patch of values that count up in a sample of `shape`, from its corner at `start`, with each axis going up or down.
std::vector<float> patch_from(float start, const Shape& shape, const Shape& patch, const std::vector<int>& directions) {
  std::vector<float> expected{start};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto stride = element_count(std::span(shape).subspan(axis + 1));
    std::vector<float> longer;
    for (const float value : expected) {
      for (std::int64_t i = 0; i < patch[axis]; ++i)
        longer.push_back(value + static_cast<float>(directions[axis] * i * stride));
    }
    expected = longer;
  }
  return expected;
}

RC_GTEST_PROP(Arrays, InputAndTargetGetTheSamePatchAndFlips, ()) {
  Shape shape{between(1, 3)};
  Shape patch = shape;
  Numbers flips;
  for (auto axis = between(1, 3); axis > 0; --axis) {
    if (between(0, 1) == 1) flips.push_back(std::ssize(shape));
    shape.push_back(between(2, 5));
    patch.push_back(between(2, shape.back()));
  }
  Shape input{3};
  input.insert(input.end(), shape.begin(), shape.end());
  Shape target = input;
  target.erase(target.begin() + 1);
  const ScratchFolder folder;
  const auto file = write(folder / "a.h5", {{"x", input}, {"y", target}, {"label", {3}}});
  const Flags flags{{"--patch", fmt::to_string(fmt::join(std::span(patch).subspan(1), "x"))},
                    {"--flip", fmt::to_string(fmt::join(flips, ","))}};
  const auto data = open_with({file}, {"x", "y", "label"}, flags, For::training, {.cache_bytes = between(0, 1) << 20});

  const auto x = values(*data, 0, {0});
  std::vector<int> directions{1};
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    directions.push_back(x[element_count(std::span(patch).subspan(axis + 1))] > x[0] ? 1 : -1);
    RC_ASSERT((directions.back() == 1 || std::ranges::count(flips, axis) == 1));
  }
  RC_ASSERT(x == patch_from(x[0], shape, patch, directions));
  RC_ASSERT(values(*data, 1, {0}) == std::vector(x.begin(), x.begin() + std::ssize(x) / shape[0]));
  RC_ASSERT(values(*data, 2) == (std::vector<float>{0, 1, 2}));
}

TEST(Arrays, TrainingSeesEveryPlaceAndFlipAndTestingTheCentre) {
  const ScratchFolder folder;
  const auto file = write(folder / "a.h5", {{"x", {1, 1, 4}}});
  const Flags flags{{"--patch", "2"}, {"--flip", "1"}};
  const auto data = open_with({file}, {"x"}, flags);
  std::set<std::vector<float>> seen;
  for (std::int64_t position = 0; position < 100; ++position) {
    std::vector<float> sample(2);
    data->read_at(Numbers{0}, Numbers{position}, std::array{reinterpret_cast<std::byte*>(sample.data())});
    seen.insert(sample);
  }
  EXPECT_EQ(seen, (std::set<std::vector<float>>{{0, 1}, {1, 0}, {1, 2}, {2, 1}, {2, 3}, {3, 2}}));
  EXPECT_TRUE(data->is_augmented());
  EXPECT_THAT(values(*open_with({file}, {"x"}, flags, For::testing), 0), ElementsAre(1, 2));
}

std::int64_t bytes_read_so_far() {
  std::string name;
  std::int64_t bytes = -1;
  std::ifstream("/proc/self/io") >> name >> bytes;
  return bytes;
}

TEST(Arrays, APatchReadsOnlyItsPart) {
  if (bytes_read_so_far() < 0) GTEST_SKIP() << "this kernel does not count a process's reads";
  const ScratchFolder folder;
  for (const Shape& chunk : {Shape{}, Shape{1, 32, 32}}) {
    const auto file = write(folder / "a.h5", {{"x", {2, 1024, 1024}, 0, chunk}});
    const auto data = open_with({file}, {"x"}, {{"--patch", "16x16"}}, For::testing);
    const auto before = bytes_read_so_far();
    EXPECT_EQ(values(*data, 0, {1}), patch_from(1024 * 1024 + 504 * 1025, {1024, 1024}, {16, 16}, {1, 1}));
    EXPECT_LT(bytes_read_so_far() - before, 200'000);  // of 4 MiB
  }
}

TEST(Arrays, WhatCannotBeMeantIsRefusedWithTheReason) {
  const ScratchFolder folder;
  const auto file = write(folder / "a.h5", {{"x", {2, 3, 4, 4}}, {"y", {2, 4, 4}}, {"fine", {2, 8, 8}}});
  const std::vector<std::pair<Flags, std::string>> cases{
      {{{"--bind", "x"}}, "--bind x: expected INPUT=DATASET"},
      {{{"--bind", "x=x[2:1]"}}, "channels from 0 in the brackets"},
      {{{"--bind", "x=x@soon"}}, "a number of steps"},
      {{{"--bind", "z=x"}}, "no input or target 'z'; it has x, y"},
      {{{"--bind", "x=z"}}, "a.h5: has no dataset 'z'"},
      {{{"--bind", "x=x[3]"}}, "has 3 channels"},
      {{{"--bind", "x=y"}, {"--bind", "x=x"}}, "gives 1x3x4x4"},
      {{{"--normalize", "x=1:0"}}, "deviations above 0"},
      {{{"--normalize", "x=1,2:1,2"}}, "has 2 means"},
      {{{"--patch", "5x4"}}, "--patch 5x4: does not fit"},
      {{{"--flip", "3"}}, "with axes from 0"},
      {{{"--patch", "2x2"}, {"--bind", "y=fine"}}, "'y' has samples of 8x8, so it cannot be cropped"},
      {{{"--mirror", ""}}, "would change 'x' but not 'y'"}};
  for (const auto& each : cases) {
    EXPECT_THAT(refusal([&] { open_with({file}, {"x", "y"}, each.first); }), HasSubstr(each.second));
  }
  EXPECT_THAT(refusal([&] { open_with({fixture("bytes_lmdb")}, {}, {{"--patch", "2"}}); }), HasSubstr("is for HDF5"));
}

}  // namespace
}  // namespace windlass::testing
