#include "storage/url.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "fixture.hpp"
#include "storage/storage.hpp"

namespace windlass::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

RC_GTEST_PROP(Url, AnyTextSurvivesEncodingAsPlainLetters, (const std::string& text)) {
  const auto encoded = storage::percent_encoded(text);
  RC_ASSERT(storage::percent_decoded(encoded) == text);
  RC_ASSERT(encoded.find_first_of(std::string_view(" \r\n\0?#&+/\"", 10)) == std::string::npos);
}

RC_GTEST_PROP(Url, ParentAndFileNameUndoJoin, ()) {
  const std::string folder =
      *rc::gen::element<std::string>("s3://bucket", "swift://box.cloud/a b", "https://host/a%20b?sig=1");
  const auto name = *rc::gen::suchThat<std::string>([](const auto& text) {
    return text.find('/') == std::string::npos && text.find_first_not_of('.') != std::string::npos;
  });
  const auto location = storage::join(folder, name);
  RC_ASSERT(storage::file_name(location) == name);
  RC_ASSERT(storage::parent(location) == folder);
}

TEST(Url, SpellingsOfOneLocationAgree) {
  for (const auto* spelling : {"s3://b/x/y", "S3://b/x/y/", "s3a://b//x/./y", "s3n://b/x/z/../y"}) {
    EXPECT_EQ(storage::public_name(spelling), "s3://b/x/y");
  }
  EXPECT_EQ(storage::parent("s3://b"), "s3://b");
  EXPECT_FALSE(storage::is_remote("file:///a"));
  EXPECT_FALSE(storage::is_remote("runs/12:30/a"));
}

TEST(Url, SecretsInAUrlAreNeverRepeated) {
  EXPECT_EQ(storage::public_name("https://host/a.h5?X-Amz-Signature=hush"), "https://host/a.h5");
  for (const auto* location :
       {"https://me:hush@host/a", "s3://key:hush@bucket/a", "s3a://key:hu/hush@bucket/a", "http://host/a?key=hush"}) {
    EXPECT_THAT(refusal([&] { storage::public_name(location); }),
                AllOf(Not(HasSubstr("hush")), Not(HasSubstr("nothing was"))));
  }
}

TEST(Url, WhatCannotBeMeantIsRefused) {
  EXPECT_THAT(refusal([] { storage::public_name("s3:/bucket/a"); }), HasSubstr("s3://BUCKET/KEY"));
  EXPECT_THAT(refusal([] { storage::public_name("swift:///a"); }), HasSubstr("swift://CONTAINER.PROVIDER/PATH"));
  EXPECT_THAT(refusal([] { storage::public_name("hdfs://name/a"); }), HasSubstr("'hdfs:' locations are not supported"));
  EXPECT_THAT(refusal([] { storage::join("s3://b/a", "../../c"); }), HasSubstr("leads outside"));
  EXPECT_THAT(refusal([] { storage::append("s3://b/a", "x"); }), HasSubstr("must be a local path"));
  EXPECT_THAT(refusal([] { storage::write_file("https://127.0.0.1:1/a", "x"); }), HasSubstr("read only"));
}

}  // namespace
}  // namespace windlass::testing
