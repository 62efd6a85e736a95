#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <pugixml.hpp>
#include <sstream>

#include "base/fail.hpp"
#include "storage/credentials.hpp"
#include "storage/md5.hpp"
#include "storage/parallel.hpp"
#include "storage/store.hpp"

namespace windlass::storage {
namespace {

constexpr std::string_view kHostLetters = "abcdefghijklmnopqrstuvwxyz0123456789-";

/// Empty if the body is not XML.
pugi::xml_document xml_of(const http::Response& response) {
  pugi::xml_document document;
  const auto text = trimmed(response.body);  // a slow reply is padded to keep the connection alive
  document.load_buffer(text.data(), text.size());
  return document;
}

std::string error_field(const http::Response& response, const char* name) {
  return xml_of(response).child("Error").child_value(name);
}

bool suits_a_host_name(const std::string& name) {
  return !name.empty() && name.find_first_not_of(kHostLetters) == std::string::npos;
}

http::Request upload_of(std::string_view bytes) {
  // The checksum guards the contents, so that signing need not read them again.
  return {.method = "PUT",
          .headers = {"Content-MD5: " + Md5(bytes).base64(), "x-amz-content-sha256: UNSIGNED-PAYLOAD"},
          .body = bytes};
}

class S3Store final : public Store {
 public:
  explicit S3Store(S3Account account) : account_(std::move(account)), region_(account_.region) {
    if (!suits_a_host_name(lower_case(region_))) refuse("{:?} is not the name of an AWS region", region_);
  }

  std::string description() const override {
    const std::scoped_lock lock(mutex_);
    return fmt::format("S3 at {}, {}", account_.endpoint.empty() ? "Amazon" : http::origin_of(account_.endpoint),
                       account_.source.empty() ? "without credentials" : "with " + account_.source);
  }

  std::string address(const Url& url) override {
    const std::scoped_lock lock(mutex_);
    const auto key = percent_encoded(url.key, "/");
    const auto amazon = fmt::format("s3.{}.amazonaws.com{}", region_, region_.starts_with("cn-") ? ".cn" : "");
    if (account_.endpoint.empty() && suits_a_host_name(url.authority))
      return fmt::format("https://{}.{}/{}", url.authority, amazon, key);
    return fmt::format("{}/{}{}{}", account_.endpoint.empty() ? "https://" + amazon : account_.endpoint,
                       percent_encoded(url.authority), key.empty() ? "" : "/", key);
  }

  void remove(const Url& url) override {
    const Reply reply = send(url, {.method = "DELETE"});
    if (!reply.ok() && reply.status != 404) fail(url, "remove", reply);
  }

 protected:
  Page list_page(const Url& url, const std::string& prefix, Depth depth, const std::string& marker,
                 std::size_t most) override {
    const Reply reply = send(url.with_key(""), {},
                             fmt::format("?list-type=2&encoding-type=url&prefix={}{}{}{}", percent_encoded(prefix),
                                         depth == Depth::children ? "&delimiter=%2F" : "",
                                         marker.empty() ? "" : "&continuation-token=" + percent_encoded(marker),
                                         most > 0 ? fmt::format("&max-keys={}", most) : ""));
    if (!reply.ok()) fail(url, "list", reply);
    const auto document = xml_of(reply);
    const auto result = document.child("ListBucketResult");
    if (!result) throw std::runtime_error(url.name() + ": the server's listing is not S3's");
    const auto decoded = [&](std::string key) {
      if (!result.child("EncodingType")) return key;
      std::ranges::replace(key, '+', ' ');
      return percent_decoded(key);
    };
    Page page;
    for (const auto item : result.children("Contents"))
      page.entries.push_back({decoded(item.child_value("Key")), item.child("Size").text().as_llong()});
    for (const auto item : result.children("CommonPrefixes"))
      page.entries.push_back({decoded(item.child_value("Prefix"))});
    if (!result.child("IsTruncated").text().as_bool()) return page;
    page.next = result.child_value("NextContinuationToken");
    if (page.next.empty()) throw std::runtime_error(url.name() + ": the server cannot continue a long listing");
    return page;
  }

  Reply put(const Url& url, std::string_view bytes, IfExists if_exists) override {
    return create(url, upload_of(bytes), "", if_exists);
  }

  Reply put_parts(const Url& url, const std::vector<std::string_view>& parts, IfExists if_exists) override {
    const auto started = xml_of(require(url, {.method = "POST"}, "?uploads=", "write"));
    const auto upload = "?uploadId=" + percent_encoded(started.document_element().child_value("UploadId"));
    std::vector<std::string> tags(parts.size());
    try {
      in_parallel(parts.size(), [&](std::size_t part) {
        tags[part] = require(url, upload_of(parts[part]), fmt::format("{}&partNumber={}", upload, part + 1), "write")
                         .header("etag");
      });
    } catch (const InputError&) {
      send(url, {.method = "DELETE"}, upload);  // parts that are left behind are hidden, but billed
      throw;
    }
    const auto body = completion(tags);
    Reply reply =
        create(url, {.method = "POST", .headers = {"Content-Type: application/xml"}, .body = body}, upload, if_exists);
    if (reply.ok() && !error_field(reply, "Code").empty()) reply.status = 400;  // the status was sent before it failed
    if (!reply.ok()) send(url, {.method = "DELETE"}, upload);
    return reply;
  }

  void authorize(http::Request& request) override {
    const std::scoped_lock lock(mutex_);
    request.credentials = {.aws_region = region_, .aws_key = account_.key, .aws_secret = account_.secret};
    if (!account_.session_token.empty())
      request.credentials.headers = {"x-amz-security-token: " + account_.session_token};
    request.ca_file = account_.ca_file;
  }

  bool adapt(const http::Request& refused, const http::Response& response) override {
    if (response.ok() && refused.method != "POST") return false;
    const auto code = error_field(response, "Code");
    for (const auto* passing :
         {"InternalError", "SlowDown", "RequestTimeout", "BadDigest", "ConditionalRequestConflict"}) {
      if (code == passing) throw http::Interrupted("the store answers " + code);
    }
    if (response.ok()) return false;
    const auto named = response.header("x-amz-bucket-region");
    const auto region = named.empty() ? error_field(response, "Region") : named;
    const std::scoped_lock lock(mutex_);
    if (suits_a_host_name(region)) region_ = region;
    if (response.status == 400 || response.status == 403) account_ = find_s3_account();  // the file may have new keys
    return region_ != refused.credentials.aws_region || account_.secret != refused.credentials.aws_secret;
  }

  std::string explain(const http::Response& response) const override {
    const auto code = percent_encoded(error_field(response, "Code"));
    if (code == "NoSuchBucket") return "there is no such bucket";
    auto answer = code.empty() ? "the store refuses" : "the store answers " + code;
    if (response.status != 403 && code != "ExpiredToken") return answer;
    const std::scoped_lock lock(mutex_);
    if (!account_.source.empty()) return fmt::format("{} to the key in {}", answer, account_.source);
    return answer +
           ", and there are no credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or ~/.aws/credentials";
  }

 private:
  static std::string completion(const std::vector<std::string>& tags) {
    pugi::xml_document document;
    auto root = document.append_child("CompleteMultipartUpload");
    for (std::size_t part = 0; part < tags.size(); ++part) {
      auto item = root.append_child("Part");
      item.append_child("PartNumber").text() = part + 1;
      item.append_child("ETag").text() = tags[part].c_str();
    }
    std::ostringstream text;
    document.save(text);
    return text.str();
  }

  /// Some stores refuse a conditional write and others ignore the condition, so an exclusive write looks first.
  Reply create(const Url& url, const http::Request& request, const std::string& query, IfExists if_exists) {
    if (if_exists == IfExists::replace) return send(url, request, query);
    if (find(url)) return {{.status = 412}};
    if (takes_conditions_) {
      auto conditional = request;
      conditional.headers.emplace_back("If-None-Match: *");
      Reply reply = send(url, conditional, query);
      if (reply.status != 501) return reply;
      takes_conditions_ = false;
    }
    return send(url, request, query);
  }

  mutable std::mutex mutex_;
  S3Account account_;
  std::string region_;  // the bucket's, once the store has corrected us
  std::atomic<bool> takes_conditions_ = true;
};

}  // namespace

std::shared_ptr<Store> s3_store(const Url& url) {
  const S3Account account = find_s3_account();
  static std::mutex mutex;
  static std::map<std::pair<S3Account, std::string>, std::shared_ptr<Store>> stores;  // each remembers its region
  const std::scoped_lock lock(mutex);
  auto& store = stores[{account, url.authority}];
  if (!store) store = std::make_shared<S3Store>(account);
  return store;
}

}  // namespace windlass::storage
