#include "storage/credentials.hpp"

#include <fmt/format.h>

#include <regex>

#include "fixture.hpp"

namespace windlass::testing {
namespace {

using ::testing::HasSubstr;

/// The text as an editor on Windows would save it.
std::string as_on_windows(const std::string& text) {
  return "\xef\xbb\xbf" + std::regex_replace(text, std::regex("\n"), "\r\n");
}

const std::string kCoreSite = R"(<?xml version="1.0"?>
<?xml-stylesheet type="text/xsl" href="configuration.xsl"?>
<configuration>
  <!-- <property><name>fs.swift.service.lab.password</name><value>old</value></property> -->
  <property><name>fs.swift.service.lab.auth.url</name><value>
    https://keystone.example:5000/v2.0/tokens
  </value></property>
  <property><name>fs.swift.service.lab.tenant</name><value>physics</value></property>
  <property><name>fs.swift.service.lab.username</name><value>alice</value></property>
  <property><name>fs.swift.service.lab.password</name><value>a&amp;b &lt;c&gt;</value></property>
  <property><name>fs.swift.service.lab.public</name><value>TRUE</value></property>
  <property><name>fs.swift.service.old.auth.url</name><value>https://swift.example/auth/v1.0</value></property>
  <property><name>fs.swift.service.old.tenant</name><value>physics</value></property>
  <property><name>fs.swift.service.old.username</name><value>bob</value></property>
  <property><name>fs.swift.service.old.password</name><value><![CDATA[<b>]]></value></property>
</configuration>
)";

TEST(Credentials, CoreSiteGivesEachProviderItsOwn) {
  for (const auto& text : {kCoreSite, as_on_windows(kCoreSite)}) {
    CleanEnvironment environment;
    environment.home().write("core-site.xml", text);
    environment.set({{"OS_AUTH_URL", "https://other.example"}, {"OS_PASSWORD", "other"}});
    const auto lab = storage::find_swift_account("lab");
    EXPECT_EQ(lab.auth_url, "https://keystone.example:5000/v3/auth/tokens");
    EXPECT_EQ(fmt::format("{}|{}|{}|{}", lab.project, lab.user, lab.password, lab.interface),
              "physics|alice|a&b <c>|public");
    const auto old = storage::find_swift_account("old");
    EXPECT_FALSE(old.keystone);
    EXPECT_EQ(old.user + '|' + old.password, "physics:bob|<b>");
    EXPECT_EQ(storage::find_swift_account("third").password, "other");
  }
}

TEST(Credentials, EveryKeystoneUrlLeadsToVersion3) {
  CleanEnvironment environment;
  for (const std::string ending : {"", "/", "/v3", "/v3/", "/v2.0", "/v2.0/tokens", "/v3/auth/tokens"}) {
    environment.set({{"OS_AUTH_URL", "https://cloud.example/identity" + ending}, {"OS_PASSWORD", "p"}});
    EXPECT_EQ(storage::find_swift_account("").auth_url, "https://cloud.example/identity/v3/auth/tokens");
  }
}

TEST(Credentials, WhatIsMissingIsNamed) {
  CleanEnvironment environment;
  EXPECT_THAT(refusal([] { storage::find_swift_account("lab"); }), HasSubstr("fs.swift.service.lab.*"));
  environment.set({{"OS_AUTH_URL", "https://cloud.example"}, {"AWS_ACCESS_KEY_ID", "half"}});
  EXPECT_THAT(refusal([] { storage::find_swift_account("lab"); }), HasSubstr("no password in the OS_* variables"));
  EXPECT_THAT(refusal([] { storage::find_s3_account(); }), HasSubstr("half of an access key"));
  environment.set({{"AWS_PROFILE", "absent"}});
  EXPECT_THAT(refusal([] { storage::find_s3_account(); }), HasSubstr("the profile \"absent\" is in neither"));
  environment.home().write("core-site.xml", "<configuration>\n<property>\n</configuration>");
  EXPECT_THAT(refusal([] { storage::find_swift_account("lab"); }), HasSubstr("core-site.xml:3: is not XML"));
}

TEST(Credentials, AwsFilesGiveTheProfileAndVariablesWin) {
  const std::string credentials =
      "[default]\naws_access_key_id=A\naws_secret_access_key = a/b+c=\n\n"
      "[ lab ] ; mine\n# aws_access_key_id = old\nAWS_ACCESS_KEY_ID\t= B\naws_secret_access_key = b\naws_session_token "
      "= t==";
  const std::string config =
      "[default]\nregion = eu-west-1\n[profile lab]\ns3 =\n  endpoint_url = https://s3.example/\n";
  const auto found = [] {
    const auto account = storage::find_s3_account();
    return fmt::format("{}|{}|{}|{}|{}", account.key, account.secret, account.session_token, account.region,
                       account.endpoint);
  };
  for (const bool windows : {false, true}) {
    CleanEnvironment environment;
    EXPECT_EQ(found(), "|||us-east-1|");
    environment.home().write(".aws/credentials", windows ? as_on_windows(credentials) : credentials);
    environment.home().write(".aws/config", windows ? as_on_windows(config) : config);
    EXPECT_EQ(found(), "A|a/b+c=||eu-west-1|");
    environment.set({{"AWS_PROFILE", "lab"}});
    EXPECT_EQ(found(), "B|b|t==|us-east-1|https://s3.example");
    environment.set({{"AWS_ACCESS_KEY_ID", "C"}, {"AWS_SECRET_ACCESS_KEY", "c"}, {"AWS_DEFAULT_REGION", "r"}});
    EXPECT_EQ(found(), "C|c||r|https://s3.example");
  }
}

}  // namespace
}  // namespace windlass::testing
