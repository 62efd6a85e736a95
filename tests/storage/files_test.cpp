// Files and folders in the real stores, checked against OpenStack's own client.

#include <fmt/format.h>

#include <thread>

#include "fixture.hpp"
#include "storage/log.hpp"
#include "storage/staging.hpp"
#include "storage/storage.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAreArray;

class StoredFiles : public EitherStore {};
INSTANTIATE_TEST_SUITE_P(, StoredFiles, kBothSchemes, kNamedByScheme);

TEST_P(StoredFiles, BehaveAsLocalOnesDo) {
  const ScratchFolder local;
  for (const std::string& root : {local.path().native(), url("root")}) {
    SCOPED_TRACE(root);
    const auto at = [&](std::string_view name) { return storage::join(root, name); };
    for (const auto* name : {"a.h5", "b.h5", "b.txt", "sub/c.h5", "sub/deep/d.h5", "subway"})
      storage::write_file(at(name), name);
    storage::write_file(at("empty"), "");

    EXPECT_THAT(storage::list(root), ElementsAre("a.h5", "b.h5", "b.txt", "empty", "sub", "subway"));
    EXPECT_THAT(storage::glob(at("*.h5")), ElementsAre(at("a.h5"), at("b.h5")));
    EXPECT_THAT(storage::glob(at("s?b*")), ElementsAre(at("sub"), at("subway")));
    EXPECT_THAT(storage::glob(at("*/[cd]*")), ElementsAre(at("sub/c.h5"), at("sub/deep")));
    EXPECT_THAT(storage::glob(at("su")), IsEmpty());
    EXPECT_TRUE(storage::is_folder(at("sub/")));
    EXPECT_FALSE(storage::is_folder(at("subway")) || storage::exists(at("su")) || storage::file_info(at("sub")));
    EXPECT_EQ(contents_at(at("empty")), "");
    EXPECT_EQ(contents_at(storage::fetch(at("empty"))), "");
    EXPECT_EQ(contents_at(storage::fetch(at("sub")) / "deep/d.h5"), "sub/deep/d.h5");
    EXPECT_THAT(refusal([&] { contents_at(at("absent")); }), HasSubstr(at("absent") + ": cannot open"));
    EXPECT_THAT(refusal([&] { storage::read_file(at("a.h5"), 3); }), HasSubstr("past the limit of 3 bytes"));

    const auto version = storage::file_info(at("a.h5"))->version;
    EXPECT_THAT(refusal([&] { storage::write_file(at("a.h5"), "new"); }), HasSubstr("already exists"));
    EXPECT_EQ(contents_at(at("a.h5")), "a.h5");
    storage::write_file(at("a.h5"), "new", storage::IfExists::replace);
    EXPECT_NE(storage::file_info(at("a.h5"))->version, version);

    {
      storage::Draft draft(at("drafted"));
      storage::write_file((draft.path() / "inner/part").native(), "part");
      EXPECT_FALSE(storage::exists(at("drafted")));
      draft.publish();
    }
    EXPECT_EQ(contents_at(at("drafted/inner/part")), "part");

    storage::write_file(at("sub/next/inner/other"), "other");
    storage::replace(at("sub/next"), at("drafted"), "marker");
    EXPECT_THAT(storage::list(at("drafted/inner")), ElementsAre("other"));
    EXPECT_EQ(contents_at(at("drafted/inner/other")), "other");
    storage::replace(at("sub/c.h5"), at("a.h5"), "marker");
    EXPECT_EQ(contents_at(at("a.h5")), "sub/c.h5");

    const auto log = storage::open_log(at("log"));
    log->append("one\n");
    log->flush();
    storage::open_log(at("log"))->append("two\n");
    EXPECT_EQ(contents_at(at("log")), "one\ntwo\n");

    storage::remove(at("sub"));
    storage::remove(at("b.h5"));
    storage::remove(at("absent"));
    EXPECT_THAT(storage::list(root), ElementsAre("a.h5", "b.txt", "drafted", "empty", "log", "subway"));
  }
}

// There are more of them than fit on a page of this S3.
TEST_P(StoredFiles, OddNamesStayText) {
  const std::vector<std::string> names{"a b",  "a+b",   "a%20b", "100%", "it's \"so\"",    "$(touch x)",
                                       "`id`", "a?b#c", "a&b=c", "a\nb", "a\r\nX-Evil: 1", "<a>",
                                       "é東",  "*",     "a\\b",  "-rf",  "~;,:@!"};
  for (const auto& name : names) storage::write_file(storage::join(url("odd"), name), name);
  EXPECT_THAT(storage::list(url("odd")), UnorderedElementsAreArray(names));
  const auto fetched = storage::fetch(url("odd"));
  for (const auto& name : names) EXPECT_EQ(contents_at(fetched / name), name);
  EXPECT_EQ(stores_->swift_client({"download", "-o", "-", stores_->container(), "odd/a%20b"}), "a%20b");
  EXPECT_THAT(storage::describe_remote(url("odd")), HasSubstr(R"("odd/a\r\nX-Evil: 1")"));
}

TEST_P(StoredFiles, LargeOnesGoInPartsThatOtherClientsRead) {
  const auto bytes = noise(34'000'000);
  storage::write_file(url("large"), noise(34'000'000, 2));
  EXPECT_THAT(refusal([&] { storage::write_file(url("large"), bytes); }), HasSubstr("already exists"));
  storage::write_file(url("large"), bytes, storage::IfExists::replace);
  EXPECT_THAT(storage::list(url()), ElementsAre("large"));
  EXPECT_TRUE(contents_at(storage::fetch(url("large"))) == bytes);
  EXPECT_TRUE(stores_->swift_client({"download", "-o", "-", stores_->container(), "large"}) == bytes);
  if (GetParam() != "swift") return;
  const auto segments = fmt::format("swift://{}_segments.cloud", stores_->container());
  EXPECT_THAT(storage::describe_remote(segments), HasSubstr(": 2 files, 34.0 MB"));
  storage::remove(url("large"));
  EXPECT_THAT(storage::list(segments), IsEmpty());
}

TEST_P(StoredFiles, TheCacheFetchesEachVersionOnce) {
  const auto bytes = noise(9'000'000);
  storage::write_file(url("set/data"), bytes);
  storage::write_file(url("set/note"), "first");
  const Proxy proxy(Stores::kSwiftPort, {});
  stores_->route_through(proxy);

  std::vector<std::filesystem::path> copies(3);
  {
    std::vector<std::jthread> readers;
    readers.reserve(copies.size());
    for (auto& copy : copies) readers.emplace_back([&] { copy = storage::fetch(url("set")); });
  }
  EXPECT_THAT(copies, ::testing::Each(copies.front()));
  EXPECT_TRUE(contents_at(copies.front() / "data") == bytes);
  EXPECT_EQ(proxy.count([](const Passage& passage) { return passage.has("Range: bytes=4194304-"); }), 1);

  storage::write_file(url("set/note"), "later", storage::IfExists::replace);
  const auto changed = storage::fetch(url("set"));
  EXPECT_EQ(contents_at(changed / "note"), "later");
  EXPECT_LT(proxy.bytes_returned(), 9'100'000);
  EXPECT_FALSE(std::filesystem::exists(copies.front()));

  const auto copy = storage::fetch(url("set/data"));
  storage::remove(url("set"));
  EXPECT_FALSE(std::filesystem::exists(copy));
}

class SwiftFiles : public WithStores<> {};

TEST_F(SwiftFiles, SegmentedOnesAndFolderMarkersOfOtherClientsRead) {
  const ScratchFolder local;
  const auto bytes = noise(5'000'000);
  local.write("set/static", bytes);
  local.write("set/dynamic", bytes);
  stores_->swift_client({"upload", "--use-slo", "-S", "1500000", stores_->container(), "set/static"}, local.path());
  stores_->swift_client({"upload", "-S", "1500000", stores_->container(), "set/dynamic"}, local.path());
  storage::write_file(stores_->url("swift", "set"), "");  // as Hadoop marks a folder
  const auto copy = storage::fetch(stores_->url("swift", "set"));
  EXPECT_TRUE(contents_at(copy / "static") == bytes);
  EXPECT_TRUE(contents_at(copy / "dynamic") == bytes);
  EXPECT_TRUE(contents_at(stores_->url("s3", "set/static")) == bytes);
}

TEST_F(SwiftFiles, ListingsGoOnPastAShortPage) {
  const std::vector<std::string> files{"a", "b/1", "b/2", "b/3", "c&d", "e f"};
  for (const auto& file : files) storage::write_file(stores_->url("swift", file), "");
  const Proxy proxy(Stores::kSwiftPort, [](Passage& passage) {
    if (passage.target.ends_with("delimiter=%2F")) passage.target += "&limit=1";
  });
  stores_->route_through(proxy);
  EXPECT_THAT(storage::list(stores_->url("swift")), ElementsAre("a", "b", "c&d", "e f"));
  EXPECT_EQ(proxy.passages().size(), 5);
}

}  // namespace
}  // namespace windlass::testing
