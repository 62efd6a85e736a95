#include <fmt/format.h>

#include <csignal>
#include <cstring>

#include "data/convert.hpp"
#include "data/summary.hpp"
#include "image_helpers.hpp"
#include "storage/storage.hpp"

namespace windlass::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// Class folders among the litter of real ones. Each image's red is its place in the data set.
class ImageFiles : public ::testing::Test {
 protected:
  ImageFiles() {
    for (int mark = 0; const std::string& name : names) in.write("set/" + name, ruled_png({4, 5}, mark++));
    for (const auto* stray : {"set/README.txt", "set/cover.png", "set/cat/Thumbs.db", "set/cat/._a 1.png",
                              "set/.git/x.png", "set/__MACOSX/cat/a.png", "set/dog/.ipynb_checkpoints/d.png"}) {
      in.write(stray, "litter");
    }
    storage::make_folder((in / "set/cow").native());
  }

  static std::vector<float> marks(const Dataset& data) {
    const auto all = values(data, 0);
    const auto width = all.size() / data.size();
    std::vector<float> found;
    for (auto last = width - 1; last < all.size(); last += width) found.push_back(all[last]);
    return found;
  }

  std::string list_refusal(const std::string& text) const {
    return refusal([&] { open_images(in.write("set/list.txt", text)); });
  }

  Conversion job(const char* name = "db") const { return {.inputs = {set}, .out = out / name, .threads = 3}; }

  ScratchFolder in;
  ScratchFolder out;
  std::string set = in / "set";
  std::vector<std::string> names{"cat/a 1.png", "cat/b,2.PNG", "dog/deep/c.png", "dog/é.jpeg"};
};

TEST_F(ImageFiles, ClassFoldersAreNumberedByNameAndStrayFilesPassedOver) {
  const auto data = open_images(set);
  EXPECT_EQ(ids_of(*data), names);
  EXPECT_THAT(marks(*data), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(values(*data, 1), ElementsAre(0, 0, 2, 2));
  EXPECT_THAT(to_string(summarize_dataset({set})), AllOf(HasSubstr("4 samples: encoded"), HasSubstr("2  dog")));
}

TEST_F(ImageFiles, AnotherFolderOrAFileCanNumberTheClasses) {
  in.write("val/dog/x.png", ruled_png({4, 5}));
  EXPECT_THAT(values(*open_images(in / "val", {"--classes", set}), 1), ElementsAre(2));
  EXPECT_THAT(values(*open_images(set, {"--classes", in.write("names", "dog\r\ncat\r\n")}), 1),
              ElementsAre(1, 1, 0, 0));
  EXPECT_THAT(refusal([&] { open_images(set, {"--classes", in / "val"}); }), HasSubstr("cat: is not one of the 1"));
  in.write("set/cover.png", ruled_png({4, 5}));
  const auto unlabelled = open_images(set, {"--classes", in.write("others", "ant\nbee")});
  EXPECT_EQ(unlabelled->fields().size(), 1);
  EXPECT_EQ(unlabelled->id(unlabelled->size() - 1), "cover.png");
}

TEST_F(ImageFiles, ImagesWithoutClassesHaveNoLabels) {
  for (const std::string& location :
       {set + "/cat", set + "/cat/*.*[gG]", in.write("set/l", "cat/a 1.png\ncat/b,2.PNG").string()}) {
    const auto data = open_source({.locations = {location}, .fields = {"x"}, .optional_label = "label"});
    EXPECT_EQ(data->fields().size(), 1);
    EXPECT_THAT(marks(*data), ElementsAre(0, 1));
    EXPECT_THAT(refusal([&] { open({location}, {"x", "y"}); }), HasSubstr("a 1.png: has no label"));
  }
}

TEST_F(ImageFiles, AListReadsTheSameHoweverItWasSaved) {
  for (const auto* text :
       {"dog/é.jpeg 7\ncat/a 1.png 0\ncat/b,2.PNG -1\n",
        "\uFEFFdog/é.jpeg 7\r\n\r\n# cat/x.png 3\r\n  cat/a 1.png   0  \r\ncat/b,2.PNG -1",
        "dog/é.jpeg\t7\rcat/a 1.png\t0\rcat/b,2.PNG\t-1\r",
        "Export 2024,\nfile,label\ndog/é.jpeg,7.0\n,\n\"cat/a 1.png\",\"0\"\n\"cat/b,2.PNG\",-1,,\n",
        "cat,label\ndog/é.jpeg,7\ncat/a 1.png,0\ncat/b,2.PNG,-1", "dog/é.jpeg; +7\ncat/a 1.png;00\ncat/b,2.PNG;-1\n"}) {
    const auto data = open_images(in.write("set/list.txt", text));
    EXPECT_THAT(ids_of(*data), ElementsAre(names[3], names[0], names[1])) << text;
    EXPECT_THAT(marks(*data), ElementsAre(3, 0, 1));
    EXPECT_THAT(values(*data, 1), ElementsAre(7, 0, -1));
  }
  EXPECT_THAT(marks(*open_images(out.write("list", "/dog/é.jpeg 1"), {"--image-root", set})), ElementsAre(3));
  EXPECT_THAT(marks(*open_images(out.write("list", set + "/dog/é.jpeg 1"))), ElementsAre(3));
}

TEST_F(ImageFiles, ABadLineIsNamed) {
  EXPECT_THAT(list_refusal("gone.png 1"),
              AllOf(HasSubstr("list.txt:1: \"gone.png\" is not in"), HasSubstr("--image-root")));
  in.write("set/bare", "");
  EXPECT_THAT(list_refusal("gone 0\nbare 1\ncat/a 1.png 0"), HasSubstr("list.txt:1: its file is not in"));
  const auto after_good = [&](const std::string& line) { return list_refusal("cat/a 1.png 0\r\n\r\n" + line); };
  EXPECT_THAT(after_good("cat/gone.png 1"), HasSubstr("list.txt:3: \"cat/gone.png\" is not in " + set));
  EXPECT_THAT(after_good("cat/a 1.png cat"), HasSubstr(":3: the label \"cat\" is not a whole number"));
  EXPECT_THAT(after_good("cat/a 1.png 0.5"), HasSubstr(":3: the label \"0.5\""));
  EXPECT_THAT(after_good("cat/a 1.png;1.000"), HasSubstr("could be 1 or 1000"));
  EXPECT_THAT(after_good("cat/a 1.png 1 2"), HasSubstr(":3: expected an image's name and a label"));
  EXPECT_THAT(after_good("cat/a 1.png"), HasSubstr(":3: has no label"));
  EXPECT_THAT(after_good(std::string(5000, 'x') + ".png 1"), HasSubstr(":3: \"xxx"));
}

TEST_F(ImageFiles, AFolderThatHoldsItselfIsRefused) {
  std::filesystem::create_directory_symlink("..", in / "set/cow/up");
  EXPECT_THAT(refusal([&] { open_images(set); }), HasSubstr("past the limit of 16 folders"));
}

TEST_F(ImageFiles, ConvertKeepsTheFilesUnderCaffesKeys) {
  EXPECT_EQ(convert(job()), 4);
  const Records records = get_records(out / "db");
  ASSERT_EQ(records.size(), 4);
  EXPECT_EQ(records[2].first, "00000002_dog/deep/c.png");
  EXPECT_THAT(records[2].second, ::testing::EndsWith(contents(in / "set/dog/deep/c.png") + "\x28\x02\x38\x01"));
  EXPECT_EQ(contents(out / "db/classes.txt"), "cat\ncow\ndog\n");
  EXPECT_EQ(values(*open({out / "db"}), 0), values(*open({set}), 0));
}

TEST_F(ImageFiles, EveryOutputHoldsTheSamplesThatTheFilesGive) {
  const auto direct = open_images(set, {"--resize", "6", "--crop", "5"});
  for (const auto& [name, encoding] :
       {std::pair{"raw", Encoding::raw}, {"a.h5", Encoding::raw}, {"png", Encoding::png}, {"jpeg", Encoding::jpeg}}) {
    Conversion conversion = job(name);
    conversion.images = {.shorter_side = 6, .crop = {5, 5}};
    conversion.encoding = encoding;
    convert(conversion);
    const auto data = open({conversion.out}, {"data", "label"});
    const auto near = ::testing::FloatNear(encoding == Encoding::jpeg ? 4 : 0);
    EXPECT_THAT(values(*data, 0), ::testing::Pointwise(near, values(*direct, 0))) << name;
    EXPECT_EQ(values(*data, 1), values(*direct, 1));
  }
}

TEST_F(ImageFiles, RecordsOfEveryKindAndSizeMixInOneLmdb) {
  const auto kinds = image_fixture("*");
  convert({.inputs = {kinds}, .out = out / "encoded"});
  convert({.inputs = {kinds}, .out = out / "raw", .encoding = Encoding::raw});
  const auto expected = values(*open_images(kinds, {"--crop", "9"}), 0);
  const auto both = open_source({.locations = {out / "raw", out / "encoded"}, .net = {.crop = {9, 9}}}, 2);
  const auto found = values(*both, 0);
  ASSERT_EQ(found.size(), 2 * expected.size());
  EXPECT_TRUE(std::equal(expected.begin(), expected.end(), found.begin()));
  EXPECT_TRUE(std::equal(expected.rbegin(), expected.rend(), found.rbegin()));
  EXPECT_THAT(refusal([&] { open({out / "raw"}); }), HasSubstr("but the first record holds"));
}

TEST_F(ImageFiles, ShufflingKeepsEachImageWithItsLabelOnAnyNumberOfThreads) {
  for (int i = 0; i < 100; ++i) in.write(fmt::format("many/{}/{:03}.png", i / 50, i), ruled_png({2, 2}, i));
  std::vector<std::int64_t> progress;
  convert({.inputs = {in / "many"}, .out = out / "one", .shuffle = true, .on_progress = [&](auto done, auto) {
             progress.push_back(done);
           }});
  convert({.inputs = {in / "many"}, .out = out / "five", .shuffle = true, .threads = 5});
  EXPECT_EQ(get_records(out / "five"), get_records(out / "one"));
  EXPECT_THAT(progress, ElementsAre(0, 16, 32, 48, 64, 80, 96, 100));
  const auto data = open({out / "one"});
  const auto found = marks(*data);
  EXPECT_FALSE(std::ranges::is_sorted(found));
  EXPECT_EQ(sorted({found.begin(), found.end()}), count_to(100));
  for (std::size_t i = 0; const float label : values(*data, 1)) EXPECT_EQ(label, found[i++] >= 50 ? 1 : 0);
}

TEST_F(ImageFiles, ABrokenImageIsNamedAndEndsTheJobOrIsSkipped) {
  const auto jpeg = contents(image_fixture("full.jpg"));
  in.write("set/cat/0.jpg", jpeg.substr(0, jpeg.size() - 200) + "\xff\xd9");
  in.write("set/dog/z.gif", "GIF89a");
  for (const auto* name : {"db", "a.h5"}) {
    Conversion conversion = job(name);
    EXPECT_THAT(refusal([&] { convert(conversion); }), AllOf(HasSubstr("cat/0.jpg: "), HasSubstr("--skip-broken")));
    EXPECT_THAT(storage::list(out.path().native()), IsEmpty());
    std::vector<std::string> notes;
    conversion.skip_broken = true;
    conversion.on_note = [&](const std::string& line) { notes.push_back(line); };
    EXPECT_EQ(convert(conversion), 4);
    EXPECT_THAT(notes, ElementsAre(HasSubstr("0.jpg"), HasSubstr("z.gif"), "skipped 2 of 6 images"));
    EXPECT_THAT(marks(*open({conversion.out}, {"data", "label"})), ElementsAre(0, 1, 2, 3));
    std::filesystem::remove_all(conversion.out);
  }
}

TEST_F(ImageFiles, TheMeanIsABlobOfCaffes) {
  Conversion conversion = job();
  conversion.mean_file = out / "mean";
  convert(conversion);
  convert({.inputs = {conversion.out}, .out = out / "a.h5"});
  convert({.inputs = {out / "a.h5"}, .out = out / "again", .mean_file = out / "same"});
  const auto blob = contents(out / "mean");
  EXPECT_EQ(contents(out / "same"), blob);
  ASSERT_EQ(blob.size(), 11 + 240);
  EXPECT_EQ(blob.substr(0, 11), "\x08\x01\x10\x03\x18\x04\x20\x05\x2a\xf0\x01");
  std::array<float, 60> mean{};
  std::memcpy(mean.data(), &blob[11], sizeof mean);
  EXPECT_THAT((std::array{mean[0], mean[19], mean[39], mean[59]}), ElementsAre(1, 4, 5, 1.5));

  in.write("set/dog/z.png", ruled_png({3, 3}));
  EXPECT_THAT(refusal([&] { convert({.inputs = {set}, .out = out / "x", .mean_file = out / "y"}); }),
              HasSubstr("z.png: is 3x3x3, but the first image is 3x4x5"));
  EXPECT_THAT(storage::list(out.path().native()), ElementsAre("a.h5", "again", "db", "mean", "same"));
}

TEST_F(ImageFiles, ASignalLeavesNothingAndAKillNothingUnderTheFinalName) {
  const auto interrupt = [](Conversion conversion, int signal) {
    std::signal(signal, SIG_DFL);
    conversion.on_progress = [=](std::int64_t done, std::int64_t) {
      if (done > 0) std::raise(signal);
    };
    convert(conversion);
  };
  for (const auto* name : {"db", "a.h5"}) {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGKILL}) {
      EXPECT_EXIT(interrupt(job(name), signal), ::testing::KilledBySignal(signal), "");
      EXPECT_EQ(storage::list(out.path().native()).size(), signal == SIGKILL ? 1 : 0);
    }
    EXPECT_FALSE(std::filesystem::exists(out / name));
    std::filesystem::remove_all(out.path());
  }
}

}  // namespace
}  // namespace windlass::testing
