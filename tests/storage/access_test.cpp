// Logging in, and keeping credentials where they belong.

#include <fmt/format.h>

#include "fixture.hpp"
#include "storage/staging.hpp"
#include "storage/storage.hpp"

namespace windlass::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class StoreAccess : public WithStores<> {
 protected:
  std::string swift() const { return stores_->url("swift", "note"); }
  std::string s3() const { return stores_->url("s3", "note"); }
};

TEST_F(StoreAccess, EveryWayToLogInWorks) {
  storage::write_file(swift(), "hello");
  EXPECT_THAT(storage::describe_remote(swift()),
              HasSubstr("through Keystone at http://127.0.0.1:5000, with the OS_* variables"));

  set({{"OS_AUTH_URL", std::string(Stores::kKeystone) + "/v2.0"},
       {"OS_PROJECT_NAME", ""},
       {"OS_TENANT_NAME", "admin"},
       {"OS_USER_DOMAIN_NAME", ""},
       {"OS_PROJECT_DOMAIN_ID", ""},
       {"OS_REGION_NAME", "home"}});
  EXPECT_EQ(contents_at(swift()), "hello");

  set({{"OS_PASSWORD", ""},
       {"OS_APPLICATION_CREDENTIAL_NAME", "trainer"},
       {"OS_APPLICATION_CREDENTIAL_SECRET", stores_->issued("OS_APPLICATION_CREDENTIAL_SECRET")}});
  EXPECT_EQ(contents_at(swift()), "hello");
  set({{"OS_USERNAME", ""},
       {"OS_APPLICATION_CREDENTIAL_NAME", ""},
       {"OS_APPLICATION_CREDENTIAL_ID", stores_->issued("OS_APPLICATION_CREDENTIAL_ID")}});
  EXPECT_EQ(contents_at(swift()), "hello");

  // The file names no region, so the store must correct our guess.
  stores_->environment().home().write(
      ".aws/credentials", fmt::format("[default]\naws_access_key_id = {}\naws_secret_access_key = {}\n",
                                      stores_->issued("AWS_ACCESS_KEY_ID"), stores_->issued("AWS_SECRET_ACCESS_KEY")));
  set({{"AWS_ACCESS_KEY_ID", ""}, {"AWS_SECRET_ACCESS_KEY", ""}, {"AWS_REGION", ""}});
  EXPECT_EQ(contents_at(s3()), "hello");

  stores_->use_tempauth();
  storage::write_file(swift(), "another account");
  EXPECT_EQ(contents_at(storage::fetch(swift())), "another account");
}

TEST_F(StoreAccess, EachMistakeHasOneClearError) {
  const auto expect_refusal = [&](const Variables& mistake, const std::string& url, const std::string& cause) {
    set(mistake);
    const auto message = refusal([&] { contents_at(url); });
    EXPECT_THAT(message, AllOf(::testing::StartsWith(url + ": "), HasSubstr(cause), Not(HasSubstr("hush")),
                               Not(HasSubstr("\n"))));
    EXPECT_EQ(stores_->secret_in(message), std::nullopt);
  };
  expect_refusal({}, swift(), "there is no such object");
  expect_refusal({}, "s3://absent/note", "there is no such bucket");
  expect_refusal({{"AWS_SECRET_ACCESS_KEY", "hush"}}, s3(), "SignatureDoesNotMatch to the key in the AWS_* variables");
  expect_refusal({{"OS_REGION_NAME", "away"}}, swift(), "no object store in the region \"away\"");
  expect_refusal({{"OS_PASSWORD", "hush"}}, swift(), "check the user, password and project in the OS_* variables");
  expect_refusal({{"OS_AUTH_URL", std::string(Stores::kKeystone) + "/elsewhere"}}, swift(), "status 404 and no token");
  expect_refusal({{"OS_AUTH_URL", "no url"}}, swift(), "is no http:// or https:// URL");
  stores_->use_tempauth();
  expect_refusal({{"ST_KEY", "hush"}}, swift(), "does not accept the login");
  expect_refusal({{"ST_KEY", "hush\r\nX-More: 1"}}, swift(), "the value for X-Auth-Key holds a line break");
}

TEST_F(StoreAccess, CredentialsDoNotFollowARedirectToAnotherHost) {
  const Proxy other(Stores::kSwiftPort, [](Passage& passage) { passage.reply = "403 Forbidden"; });
  const auto redirect = [&](Passage& passage) {
    passage.reply = "307 Moved\r\nLocation: " + other.url() + passage.target;
  };
  const Proxy first(Stores::kSwiftPort, redirect);
  stores_->route_through(first);
  set({{"AWS_SESSION_TOKEN", "hush"}});
  for (const auto& url : {swift(), s3()}) {
    EXPECT_THAT(refusal([&] { contents_at(url); }), HasSubstr("status 403"));
    EXPECT_THAT(refusal([&] { storage::write_file(url, "hush", storage::IfExists::replace); }),
                HasSubstr("not sent to another host"));
  }
  set({{"OS_AUTH_URL", first.url()}});
  EXPECT_THAT(refusal([&] { contents_at(swift()); }), HasSubstr("not sent to another host"));
  stores_->use_tempauth(first.url());
  EXPECT_THAT(refusal([&] { contents_at(swift()); }), HasSubstr("does not accept the login"));

  const auto has_credentials = [](const Passage& passage) {
    return passage.has("X-Auth-") || passage.has("Authorization") || passage.has("hush");
  };
  EXPECT_EQ(first.count(has_credentials), 5);
  EXPECT_EQ(other.passages().size(), 3);
  EXPECT_EQ(other.count(has_credentials), 0);
}

TEST_F(StoreAccess, WithoutCredentialsOnlyTheStoreIsAsked) {
  const Proxy bystander(Stores::kSwiftPort, [](Passage& passage) { passage.reply = "404 Not Found"; });
  const Proxy store(Stores::kSwiftPort, {});
  stores_->route_through(store);
  // The bystander is the proxy for every other address, and where AWS's own clients would look for keys.
  set({{"AWS_ACCESS_KEY_ID", ""},
       {"AWS_SECRET_ACCESS_KEY", ""},
       {"AWS_EC2_METADATA_SERVICE_ENDPOINT", bystander.url()},
       {"AWS_CONTAINER_CREDENTIALS_FULL_URI", bystander.url()},
       {"all_proxy", bystander.url()},
       {"no_proxy", "127.0.0.1"}});
  EXPECT_FALSE(refusal([&] { contents_at(s3()); }).starts_with("nothing"));
  EXPECT_THAT(store.passages(), Not(IsEmpty()));
  EXPECT_THAT(bystander.passages(), IsEmpty());
}

TEST_F(StoreAccess, HttpsIsVerifiedAndReadsWithOrWithoutRanges) {
  const auto bytes = noise(5'000'000);
  storage::write_file(stores_->url("swift", "a b"), bytes);
  stores_->swift_client({"post", "--read-acl", ".r:*", stores_->container()});
  const auto identity = make_identity(stores_->environment().home());
  Proxy site(Stores::kSwiftPort, {}, identity);
  const auto folder =
      fmt::format("{}/v1/AUTH_{}/{}?key=hush", site.url(), stores_->issued("OS_PROJECT_ID"), stores_->container());
  const auto url = storage::join(folder, "a b");

  EXPECT_THAT(refusal([&] { contents_at(url); }), AllOf(HasSubstr("certificate"), Not(HasSubstr("hush"))));
  EXPECT_THAT(site.passages(), IsEmpty());
  set({{"SSL_CERT_FILE", identity}});
  EXPECT_TRUE(contents_at(storage::fetch(url)) == bytes);
  EXPECT_FALSE(storage::exists(storage::join(folder, "absent")));

  bool cut = false;
  site.set_script([&](Passage& passage) {
    if (!passage.has("bytes=0-0") && !std::exchange(cut, true)) passage.cut_after = 1'000'000;
    passage.headers.insert(passage.headers.find("Range:"), "X-Ignored-");
  });
  EXPECT_TRUE(contents_at(storage::fetch(url + "2")) == bytes);  // another query, so not the cached copy

  site.set_script([](Passage& passage) {
    passage.reply = fmt::format("302 Found\r\nLocation: {}{}", Stores::kSwift, passage.target);
  });
  EXPECT_THAT(refusal([&] { contents_at(url); }), HasSubstr("without TLS"));
}

}  // namespace
}  // namespace windlass::testing
