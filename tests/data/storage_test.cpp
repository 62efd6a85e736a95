#include "storage/storage.hpp"

#include <system_error>

#include "helpers.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(Storage, FileUrisAreLocalPaths) {
  for (const auto* uri : {"file:/a/b c", "file:///a/b%20c", "file://localhost/a/b c", "/a/b c"}) {
    EXPECT_EQ(storage::local_path(uri), "/a/b c");
  }
  EXPECT_EQ(storage::local_path("file:a/100%"), "a/100%");
  EXPECT_EQ(storage::local_path("runs/12:30/a%20b"), "runs/12:30/a%20b");
  EXPECT_EQ(storage::join("file:///a/", "b"), "/a/b");
}

TEST(Storage, OtherSchemesAreRefusedByName) {
  EXPECT_THAT(refusal([] { storage::local_path("hdfs:///data"); }), HasSubstr("'hdfs:' locations are not supported"));

  EXPECT_THAT(refusal([] { storage::local_path("file://data/a"); }), HasSubstr("names the host 'data'"));
}

TEST(Storage, AFileIsWrittenOnceUnlessReplacingIsAskedFor) {
  const ScratchFolder folder;
  const std::string file = folder / "new/file";
  storage::write_file(file, "first");
  EXPECT_THAT(refusal([&] { storage::write_file(file, "second"); }), HasSubstr(file + ": already exists"));
  EXPECT_EQ(contents(file), "first");
  storage::write_file(file, "third", storage::IfExists::replace);
  storage::append(file, " and more");
  EXPECT_EQ(contents(file), "third and more");
  EXPECT_THAT(storage::list((folder / "new").native()), ElementsAre("file"));
}

TEST(Storage, ADraftAppearsOnlyWhenPublishedAndYieldsToAFasterWriter) {
  const ScratchFolder folder;
  const std::string file = folder / "file";
  {
    storage::Draft draft(file);
    storage::append(draft.path().native(), "slow");
    EXPECT_FALSE(storage::exists(file));
    storage::write_file(file, "fast");
    EXPECT_THAT(refusal([&] { draft.publish(); }), HasSubstr("already exists"));
  }
  EXPECT_EQ(contents(file), "fast");
  EXPECT_THAT(storage::list(folder.path().native()), ElementsAre("file"));
}

TEST(Storage, ReadingNamesTheFileAndTheCause) {
  const ScratchFolder folder;
  const std::string file = folder.write("file", "12345");
  EXPECT_EQ(storage::read_file(file, 5), "12345");
  EXPECT_THAT(refusal([&] { storage::read_file(file, 4); }), HasSubstr(file + ": is past the limit of 4 bytes"));
  EXPECT_THAT(refusal([] { storage::read_file("/dev/zero", 100'000); }), HasSubstr("past the limit"));
  EXPECT_THAT(refusal([&] { contents(folder / "absent"); }), HasSubstr("absent: cannot open: No such file"));
  EXPECT_THAT(refusal([&] { contents(folder.path()); }), HasSubstr("Is a directory"));
}

TEST(Storage, AFullDiskIsAFailureButNotBadInput) { EXPECT_THROW(storage::append("/dev/full", "x"), std::system_error); }

TEST(Storage, GlobsAreSortedAndExistingNamesAreLiteral) {
  const ScratchFolder folder;
  const std::string b = folder.write("b.h5", "");
  const std::string a = folder.write("a.h5", "");
  const std::string odd = folder.write("[a].h5", "");
  EXPECT_THAT(storage::glob((folder / "?.h5").native()), ElementsAre(a, b));
  EXPECT_THAT(storage::glob(odd), ElementsAre(odd));
  EXPECT_THAT(storage::glob((folder / "absent/*").native()), IsEmpty());
}

}  // namespace
}  // namespace windlass::testing
