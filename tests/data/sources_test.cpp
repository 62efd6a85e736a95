#include <fmt/format.h>

#include <array>

#include "data/data_files.hpp"
#include "data/summary.hpp"
#include "data/writers.hpp"
#include "helpers.hpp"

namespace windlass::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Sources, ListsAsPeopleSaveThemNameTheSameFiles) {
  const ScratchFolder folder;
  const std::string a = folder / "a.h5";
  const std::string b = folder / "b.h5";
  write_hdf5(Synthetic(1), a);
  write_hdf5(Synthetic(1), b);
  for (const auto& text :
       {"b.h5\na.h5\n"s, "b.h5\na.h5"s, "b.h5\r\na.h5\r\n"s, "b.h5\ra.h5\r"s, "\xef\xbb\xbf"s + "b.h5\r\na.h5",
        "\n  b.h5\t\n\n a.h5 \n\n"s, "b.h5 a.h5"s, "# my files\nb.h5\na.h5\n"s, fmt::format("{}\nfile://{}", b, a)}) {
    EXPECT_THAT(find_data_files({folder.write("list.txt", text)}).paths, ElementsAre(b, a)) << text;
  }
}

TEST(Sources, AListedNameMayHoldSpacesAndIsSoughtInTheWorkingFolderFirst) {
  const ScratchFolder folder;
  write_hdf5(Synthetic(1), folder / "my data.h5");
  write_hdf5(Synthetic(1), folder / fixture("types.h5"));
  EXPECT_THAT(find_data_files({folder.write("list", "my data.h5\n" + fixture("types.h5"))}).paths,
              ElementsAre(folder / "my data.h5", fixture("types.h5")));
}

TEST(Sources, WhatIsNoDataSetIsRefusedWithTheCause) {
  const ScratchFolder folder;
  const auto refusal_of = [&](const std::string& text) { return refusal([&] { open({folder.write("it", text)}); }); };
  EXPECT_THAT(refusal_of(""), HasSubstr("it: the file is empty"));
  EXPECT_THAT(refusal_of("\r\n\n"), HasSubstr("it: the list names no files"));
  EXPECT_THAT(refusal_of("\nabsent one.h5"), AllOf(HasSubstr("it:2: "), HasSubstr("\"absent one.h5\" is neither")));
  EXPECT_THAT(refusal_of(std::string(100'000, 'x')), HasSubstr("it:1: "));
  EXPECT_THAT(refusal_of("it"), HasSubstr("it, which is not LMDB or HDF5"));
  EXPECT_THAT(refusal_of("\xff\xfex\0.\0h\0"s), HasSubstr("UTF-8"));
  EXPECT_THAT(refusal_of("\0\0\x08\x03"s), HasSubstr("windlass convert"));
  EXPECT_THAT(refusal_of(fixture("types.h5") + " " + fixture("floats.mdb")), HasSubstr("cannot form one data set"));
  EXPECT_THAT(refusal([&] { open({folder / "*.h5"}); }), HasSubstr("*.h5: no such file"));
  EXPECT_THAT(refusal([&] { open({folder.path()}); }), HasSubstr("holds no data.mdb"));
  EXPECT_THAT(refusal([&] { open({folder.write("level/CURRENT", "").parent_path()}); }), HasSubstr("LevelDB"));
  EXPECT_FALSE(is_dataset(folder.write("net.prototxt", "name: \"net\"\n")));
  EXPECT_TRUE(is_dataset(fixture("bytes_lmdb")));
}

TEST(Sources, SeveralLmdbsFollowOneAnother) {
  const ScratchFolder folder;
  write_lmdb(Synthetic(2, {1, 2, 3}, ElementType::u8), folder / "db");
  put_records(folder / "empty", {{}});
  const auto data = open({folder / "db", folder / "empty", fixture("bytes_lmdb")});
  EXPECT_THAT(values(*data, 1), ElementsAre(0, 5, 0, 7, 300, -1, 2));
  EXPECT_EQ(data->locate(2), fixture("bytes_lmdb") + ": key \"00000000\"");
}

TEST(Sources, EquallyLongSourcesAreZipped) {
  const auto host = solitary_host_group();
  std::array<DataSource, 2> sources{{{{fixture("bytes_lmdb")}, {"image"}}, {{fixture("types.h5")}, {"classes"}}}};
  const auto data = open_dataset(sources, *host);
  EXPECT_THAT(data->fields(), ElementsAre(Field{"image", {1, 2, 3}, ElementType::u8}, Field{"classes"}));
  EXPECT_THAT(values(*data, 0, {1}), ElementsAre(6, 7, 8, 9, 10, 11));
  EXPECT_THAT(values(*data, 1, {3, 1}), ElementsAre(3, 1));
  EXPECT_THAT(data->locate(1), AllOf(HasSubstr("key \"00000001\""), HasSubstr("types.h5: row 1")));

  sources[1].fields = {"short"};
  EXPECT_THAT(refusal([&] { open_dataset(sources, *host); }), HasSubstr("bytes_lmdb holds 5 samples but"));
}

TEST(Sources, SmallDataHasOneOrderInEitherFormat) {
  const ScratchFolder folder;
  const auto hdf5 = open({"data/fashion-mnist/train.h5"});
  write_lmdb(*hdf5, folder / "db");
  for (const auto blocking : {hdf5->blocking(), open({folder / "db"})->blocking()}) {
    EXPECT_GE(blocking.block_rows * blocking.window_blocks, hdf5->size());
  }
}

TEST(Summary, GivesSizeFieldsAndLabelCounts) {
  EXPECT_EQ(to_string(summarize_dataset({fixture("bytes_lmdb"), fixture("bytes_lmdb")})),
            "10 samples\n"
            "  data         uint8    1x2x3\n"
            "  label        float32  scalar\n"
            "5 distinct labels, from -1 to 300\n"
            "      -1          2\n"
            "       0          2\n"
            "       2          2\n"
            "       7          2\n"
            "     300          2\n");
  const auto sample = summarize_dataset({"data/fashion-mnist/train.h5"});
  EXPECT_THAT(sample.fields, ElementsAre(Field{"data", {1, 28, 28}, ElementType::u8}, Field{"label"}));
  Numbers counts;
  for (const auto& [label, count] : sample.label_counts) counts.push_back(count);
  EXPECT_THAT(counts,
              ElementsAre(194, 216, 202, 195, 186, 200, 194, 215, 198, 200));  // NumPy's count in the original file
}

TEST(Summary, LeavesOutDatasetsThatAreNotPerSample) {
  const auto summary = summarize_dataset({fixture("types.h5")});
  EXPECT_EQ(summary.samples, 5);
  EXPECT_EQ(summary.fields.size(), 17);
  EXPECT_TRUE(summary.label_counts.empty());
}

}  // namespace
}  // namespace windlass::testing
