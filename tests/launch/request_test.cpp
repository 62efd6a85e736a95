#include "launch/request.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "launch/script.hpp"
#include "support/process.hpp"

namespace windlass::testing {
namespace {

TEST(Request, TimesReadAsSlurmReadsThem) {
  const std::map<std::string, std::int64_t> minutes{
      {"90", 90},           {"1:30", 2}, {"1:30:00", 90}, {"2-12", 3600}, {"1-0:05", 1445},
      {"1-00:00:01", 1441}, {"45m", 45}, {"2h", 120},     {"1h30m", 90},  {"3d", 4320}};
  for (const auto& [text, expected] : minutes) EXPECT_EQ(launch::parse_minutes(text), expected) << text;
  for (const auto* text : {"", "0", "-5", "1.", "1.5h", "1:", "1:2:3:4", "h", "2 h", "99999999999"}) {
    EXPECT_EQ(launch::parse_minutes(text), std::nullopt) << text;
  }
}

TEST(Request, MemoryReadsAsPeopleWriteIt) {
  const std::map<std::string, std::int64_t> mebibytes{{"512", 512},    {"512M", 512},   {"4g", 4096},
                                                      {"1.5GB", 1536}, {"2 GiB", 2048}, {"1T", 1 << 20}};
  for (const auto& [text, expected] : mebibytes) EXPECT_EQ(launch::parse_mebibytes(text), expected) << text;
  for (const auto* text : {"", "0", "-1G", "G", "4X", "4Gx", "nan", "1e30"})
    EXPECT_EQ(launch::parse_mebibytes(text), std::nullopt) << text;
}

TEST(Request, CredentialsAreToldFromSettings) {
  for (const auto* secret :
       {"OS_PASSWORD=x", "AWS_SECRET_ACCESS_KEY=x", "ST_KEY=x", "hf_token=x", "https_proxy=http://me:x@host"}) {
    EXPECT_TRUE(launch::is_secret(secret)) << secret;
  }
  for (const auto* plain : {"NCCL_DEBUG=INFO", "NOTE=secret", "AWS_ENDPOINT_URL=https://host/"})
    EXPECT_FALSE(launch::is_secret(plain)) << plain;
}

RC_GTEST_PROP(Script, BashReadsAnyWordsBackFromOneLine, ()) {
  const auto letter = rc::gen::oneOf(rc::gen::nonZero<char>(), rc::gen::elementOf(std::string("'\"\\$`!#~*{},; \n%")));
  std::string script = "printf '%s\\0' -";
  std::string expected("-\0", 2);
  for (const auto& word : *rc::gen::container<std::vector<std::string>>(rc::gen::container<std::string>(letter))) {
    script += ' ' + launch::shell_word(word);
    expected += word + '\0';
  }
  RC_ASSERT(script.find('\n') == std::string::npos);
  RC_ASSERT(run({.argv = {"bash", "-c", script}}).out == expected);
}

}  // namespace
}  // namespace windlass::testing
