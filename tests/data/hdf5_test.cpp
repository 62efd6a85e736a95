#include <hdf5.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <cerrno>
#include <cmath>

#include "base/fail.hpp"
#include "data/batch.hpp"
#include "data/hdf5_calls.hpp"
#include "data/scratch_files.hpp"
#include "data/writers.hpp"
#include "forked_host.hpp"
#include "helpers.hpp"

// This whole program runs as on a file system without locks.
extern "C" int flock(int, int) noexcept {
  errno = ENOLCK;
  return -1;
}

namespace windlass::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;

std::string refusal_of(const std::vector<std::string>& names) {
  return refusal([&] { open({fixture("types.h5")}, names); });
}

TEST(Hdf5, EveryNumericTypeButUnsignedBytesBecomesFloat) {
  for (const std::string name :
       {"i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "big_endian/i2", "/big_endian/f8", "gzip"}) {
    const auto data = open({fixture("types.h5")}, {name});
    EXPECT_THAT(data->fields(), ElementsAre(Field{name, {1, 2, 3}, name == "u1" ? ElementType::u8 : ElementType::f32}));
    EXPECT_THAT(values(*data, 0), ElementsAreArray(count_to(30))) << name;
  }
}

TEST(Hdf5, LabelsAreAlwaysFloat) {
  const auto data = open({fixture("types.h5")}, {"flags", "classes", "pixel_labels"});
  EXPECT_THAT(data->fields(), ElementsAre(Field{"flags"}, Field{"classes"}, Field{"pixel_labels", {1, 2, 3}}));
  EXPECT_THAT(values(*data, 0), ElementsAre(0, 1, 1, 0, 1));
  EXPECT_THAT(values(*data, 1), ElementsAre(0, 1, 2, 3, 4));
}

TEST(Hdf5, CountsEveryChunkAcrossARow) {
  const auto data = open({fixture("types.h5")}, {"gzip"});  // 5x1x2x3 in chunks of 2x1x1x2
  values(*data, 0, {4, 0, 1});
  EXPECT_EQ(data->chunks_read(), 2 * 4);
}

TEST(Hdf5, ReadsWhereLockingFails) {
  EXPECT_EQ(open({fixture("types.h5")}, {"f4"})->size(), 5);
  EXPECT_LT(H5Fopen(fixture("types.h5").c_str(), H5F_ACC_RDONLY, H5P_DEFAULT), 0) << "locks work after all";
}

TEST(Hdf5, ReadsThreeBillionRowsInLittleMemory) {
  const auto results = on_forked_host(1, [](HostGroup& host, WorkerPlace) {
    const auto peak_mebibytes = [] {
      rusage usage{};
      getrusage(RUSAGE_SELF, &usage);
      return usage.ru_maxrss / 1024;
    };
    const auto before = peak_mebibytes();
    const auto data = open_dataset({{fixture("sparse.h5")}, {"data"}}, host, {.cache_bytes = 4 << 20});
    Batch(*data, 64).load(Schedule::training(*data, Sharding::shuffle, 1, 64), 1'000'000'000);
    const auto last = values(*data, 0, {data->size() - 2, data->size() - 1});
    Numbers facts{peak_mebibytes() - before, data->size()};
    facts.insert(facts.end(), last.begin(), last.end());
    return facts;
  });
  EXPECT_THAT(results.front(), ElementsAre(::testing::Lt(200), 3'000'000'000, 9, 9, 1, 2));  // of 5,722 MiB
}

TEST(Hdf5, ReadsThousandsOfFilesWithFewDescriptors) {
  const ScratchFolder folder;
  write_hdf5(Synthetic(3, {1}), folder / "original");
  const auto bytes = contents(folder / "original");
  for (int i = 0; i < 2000; ++i) folder.write(fmt::format("{:04}.h5", i), bytes);
  const auto results = on_forked_host(1, [&](HostGroup& host, WorkerPlace) {
    const rlimit few{32, 32};
    expect(setrlimit(RLIMIT_NOFILE, &few) == 0, "cannot limit descriptors");
    const auto all = values(*open_dataset({{folder / "*.h5"}, {"data"}}, host), 0);
    return Numbers(all.begin(), all.end());
  });
  auto expected = count_to(6000);
  for (auto& value : expected) value %= 3;
  EXPECT_EQ(results.front(), expected);
}

TEST(Hdf5, FilesMayDifferInLengthChunksAndType) {
  const ScratchFolder folder;
  write_hdf5(Synthetic(3, {2}, ElementType::u8), folder / "a.h5");
  write_hdf5(Synthetic(1000, {2}), folder / "b.h5", {.chunk_rows = 7, .gzip_level = 1});
  for (const auto options : {ReaderOptions{}, kSinglePass}) {
    const auto data = open({folder / "*.h5"}, {"data"}, options);
    EXPECT_THAT(values(*data, 0, {1002, 2, 3}), ElementsAre(999, 1000, 2, 3, 0, 1));
    EXPECT_EQ(data->locate(4), (folder / "b.h5").string() + ": row 1");
  }
}

TEST(Hdf5, LargeSamplesAreReadPastTheCache) {
  const ScratchFolder folder;
  const Synthetic original(4, {100'000});
  write_hdf5(original, folder / "a.h5");
  EXPECT_EQ(values(*open({folder / "a.h5"}, {}, kSinglePass), 0, {3, 1}), values(original, 0, {3, 1}));
}

/// 600 MiB in chunks like those that h5py chooses, each a thin part of 600 rows. Only the start of row 500 is written.
void write_thin_chunks(const std::string& path) {
  using hdf5::Handle;
  const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *hdf5::unlocked_access()));
  const Handle space(H5Screate_simple(2, hdf5::extents(19'200, {8192}).data(), nullptr));
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_chunk(*creation, 2, hdf5::extents(600, {256}).data());
  const Handle set(H5Dcreate2(*file, "data", H5T_NATIVE_FLOAT, *space, H5P_DEFAULT, *creation, H5P_DEFAULT));
  const hdf5::Selection start(*set, std::vector<Range>{{500, 501}, {0, 1}});
  const float mark = 7;
  EXPECT_GE(H5Dwrite(*set, H5T_NATIVE_FLOAT, *start.in_memory, *start.in_file, H5P_DEFAULT, &mark), 0);
}

TEST(Hdf5, AChunkOfManyBlocksIsDecompressedOnceOnAHost) {
  const ScratchFolder folder;
  write_thin_chunks(folder / "a.h5");
  const auto in_memory = open({folder / "a.h5"});
  EXPECT_EQ(values(*in_memory, 0, {500, 0, 599}).front(), 7);
  EXPECT_EQ(in_memory->chunks_read(), 8192 / 256);
  for (const ReaderOptions options : {kSinglePass, {.cache_bytes = 4 << 20}}) {
    if (options.cache_bytes == 4 << 20 && !share_on_disk(*solitary_host_group(), 700 << 20)) {
      GTEST_SKIP() << "the last case needs a disk with room at $TMPDIR";
    }
    const auto results = on_forked_host(2, [&](HostGroup& host, WorkerPlace) {
      const auto data = open_dataset({{folder / "a.h5"}, {"data"}}, host, options);
      const auto rows = values(*data, 0, {500, 0, 599});
      return Numbers{data->chunks_read(), data->blocking().block_rows, std::lround(rows.front())};
    });
    EXPECT_EQ(results[0][0] + results[1][0], 8192 / 256);
    EXPECT_THAT(results, ::testing::Each(ElementsAre(::testing::_, 300, 7)));
  }
}

TEST(Hdf5, RefusesDatasetsThatCannotBeSamples) {
  EXPECT_THAT(refusal_of({"data"}), AllOf(HasSubstr("types.h5: has no dataset 'data'"), HasSubstr("big_endian/f8")));
  EXPECT_THAT(refusal_of({"big_endian"}), HasSubstr("types.h5: cannot open 'big_endian'"));
  EXPECT_THAT(refusal_of({"text"}), HasSubstr("'text' is not an array of numbers"));
  EXPECT_THAT(refusal_of({"scalar"}), HasSubstr("'scalar' is not an array of numbers"));
  EXPECT_THAT(refusal_of({"f4", "short"}), HasSubstr("'f4' has 5 rows but 'short' has 4"));
  EXPECT_THAT(refusal_of({"lzf"}), HasSubstr("'lzf' needs the HDF5 filter 32000 (lzf)"));
  EXPECT_THAT(refusal([] { open({fixture("sparse.h5")}, {"huge_samples"}); }), HasSubstr("from 1 to 2^32 values"));
}

TEST(Hdf5, RefusesFilesOfDifferentShapes) {
  const ScratchFolder folder;
  write_hdf5(Synthetic(2, {2, 3}), folder / "a.h5");
  write_hdf5(Synthetic(2, {3, 2}), folder / "b.h5");
  EXPECT_THAT(refusal([&] { open({folder / "*.h5"}); }),
              HasSubstr("b.h5: 'data' has samples of shape 3x2, but of 2x3"));
}

TEST(Hdf5, NamesATruncatedOrDamagedFile) {
  const ScratchFolder folder;
  auto bytes = contents("data/fashion-mnist/test.h5");
  for (const std::size_t size : {std::size_t{8}, std::size_t{1000}, bytes.size() - 1}) {
    const auto cut = folder.write("cut.h5", bytes.substr(0, size));
    EXPECT_THAT(refusal([&] { open({cut}); }), HasSubstr("cut.h5: cannot read this HDF5 file"));
  }
  bytes.replace(50'000, 100, 100, 'x');
  const auto data = open({folder.write("bad.h5", bytes)});
  for (int attempt = 0; attempt < 2; ++attempt) {  // a block that failed is not left in the cache
    EXPECT_THAT(refusal([&] { values(*data, 0); }), HasSubstr("bad.h5: cannot read rows 0 to 332 of 'data'"));
  }
}

}  // namespace
}  // namespace windlass::testing
