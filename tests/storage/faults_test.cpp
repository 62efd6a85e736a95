// What goes wrong between us and a store, staged by a proxy in front of the real one.

#include <fmt/format.h>

#include <chrono>
#include <set>
#include <thread>

#include "fixture.hpp"
#include "storage/storage.hpp"

namespace windlass::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;

bool reads_contents(const Passage& passage) {
  return passage.has("Range: bytes=") && !passage.has("Range: bytes=0-0\r");
}

class StoreFaults : public EitherStore {
 protected:
  const Proxy& spoil(Proxy::Script script) {
    proxy_.emplace(Stores::kSwiftPort, std::move(script));
    stores_->route_through(*proxy_);
    return *proxy_;
  }

  std::optional<Proxy> proxy_;
};
INSTANTIATE_TEST_SUITE_P(, StoreFaults, kBothSchemes, kNamedByScheme);

TEST_P(StoreFaults, CutDownloadsGoOnFromWhereTheyWere) {
  const auto bytes = noise(9'000'000);
  storage::write_file(url("data"), bytes);
  const auto& proxy = spoil([](Passage& passage) { passage.cut_after = 1'000'000; });
  EXPECT_TRUE(contents_at(storage::fetch(url("data"))) == bytes);
  EXPECT_GE(proxy.count(reads_contents), 10);
  EXPECT_LT(proxy.bytes_returned(), 9'100'000);
}

TEST_P(StoreFaults, EveryKindOfRequestSurvivesA503) {
  std::set<std::string> refused;
  spoil([&](Passage& passage) {
    if (refused.insert(passage.method + passage.target).second) passage.reply = "503 Service Unavailable";
  });
  const auto bytes = noise(34'000'000);
  storage::write_file(url("folder/large"), bytes);
  storage::write_file(url("folder/small"), "small");
  EXPECT_TRUE(contents_at(storage::fetch(url("folder")) / "large") == bytes);
  storage::remove(url("folder"));
  EXPECT_FALSE(storage::exists(url("folder")));
}

TEST_P(StoreFaults, PausesGrowUntilOneErrorEndsThem) {
  set({{"WINDLASS_RETRY_SECONDS", "1.5"}});
  const auto& proxy = spoil([](Passage& passage) { passage.reply = "503 Service Unavailable"; });
  EXPECT_THAT(failure([&] { contents_at(url("data")); }),
              AllOf(HasSubstr(url("data")), HasSubstr("status 503 (gave up after")));
  EXPECT_THAT(proxy.passages().size(), AllOf(::testing::Ge(2), ::testing::Le(6)));
}

TEST_P(StoreFaults, AnExclusiveWriteWhoseReplyIsLostStillSucceeds) {
  int cuts = 0;
  spoil([&](Passage& passage) {
    const bool creates = passage.method == "PUT" && (GetParam() == "swift" || !passage.has("If-None-Match"));
    if (creates && cuts++ == 0) passage.cut_after = 0;
  });
  storage::write_file(url("lease"), "mine");
  EXPECT_EQ(cuts, 2);
  EXPECT_EQ(contents_at(url("lease")), "mine");
}

TEST_P(StoreFaults, VersionsAreNeverMixed) {
  const auto later = noise(9'000'000, 2);
  storage::write_file(url("data"), noise(9'000'000));
  const ScratchFolder local;
  local.write("data", later);
  const auto direct = fmt::format("{}/v1/AUTH_{}", Stores::kSwift, stores_->issued("OS_PROJECT_ID"));
  bool replaced = false;
  spoil([&](Passage& passage) {
    if (!passage.has("Range: bytes=8388608-") || std::exchange(replaced, true)) return;
    stores_->swift_client({"--os-storage-url", direct, "upload", stores_->container(), "data"}, local.path());
  });
  EXPECT_TRUE(contents_at(storage::fetch(url("data"))) == later);
}

class SwiftFaults : public WithStores<> {};

TEST_F(SwiftFaults, DamageOnTheWayIsNoticed) {
  const auto bytes = noise(100'000);
  const auto url = stores_->url("swift", "data");
  storage::write_file(url, bytes);
  int flips = 3;
  const Proxy proxy(Stores::kSwiftPort, [&](Passage& passage) {
    if (reads_contents(passage) && flips-- > 0) passage.flip_at = 50'000;
  });
  stores_->route_through(proxy);
  EXPECT_THAT(failure([&] { storage::fetch(url); }), HasSubstr(url + ": the contents do not have the checksum"));
  EXPECT_TRUE(contents_at(storage::fetch(url)) == bytes);
}

TEST_F(SwiftFaults, AnExpiredTokenIsRenewed) {
  const Proxy proxy(Stores::kSwiftPort, [](Passage& passage) { passage.headers += "X-Auth-New-Token: true\r\n"; });
  stores_->use_tempauth(proxy.url());
  const auto url = stores_->url("swift", "data");
  EXPECT_FALSE(storage::exists(url));
  std::this_thread::sleep_for(6s);  // this TempAuth's tokens last five
  const auto bytes = noise(3'000'000);
  storage::write_file(url, bytes);
  EXPECT_TRUE(contents_at(url) == bytes);
  EXPECT_GE(proxy.count([](const Passage& passage) { return passage.target.starts_with("/auth"); }), 2);
}

class S3Faults : public WithStores<> {};

TEST_F(S3Faults, AnErrorUnderStatus200IsNoSuccess) {
  std::vector<std::string> codes{"EntityTooSmall", "InternalError"};
  const Proxy proxy(Stores::kSwiftPort, [&](Passage& passage) {
    if (passage.method != "POST" || passage.target.find("uploadId") == std::string::npos || codes.empty()) return;
    passage.reply = "200 OK";
    passage.reply_body = fmt::format("  \n<?xml version=\"1.0\"?><Error><Code>{}</Code></Error>", codes.back());
    codes.pop_back();
  });
  stores_->route_through(proxy);
  const auto url = stores_->url("s3", "large");
  EXPECT_THAT(refusal([&] { storage::write_file(url, noise(34'000'000)); }), HasSubstr("EntityTooSmall"));
  EXPECT_FALSE(storage::exists(url));
  EXPECT_EQ(proxy.count([](const Passage& passage) { return passage.method == "DELETE"; }), 1);
}

}  // namespace
}  // namespace windlass::testing
