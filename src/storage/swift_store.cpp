#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <random>

#include "base/fail.hpp"
#include "storage/credentials.hpp"
#include "storage/md5.hpp"
#include "storage/parallel.hpp"
#include "storage/store.hpp"

namespace windlass::storage {
namespace {

using Json = nlohmann::json;

struct Session {
  std::string storage_url;
  std::string token;
};

/// Keystone's way to refer to a user or a project.
Json reference(const std::string& id, const std::string& name, const std::string& domain_id,
               const std::string& domain) {
  if (!id.empty()) return {{"id", id}};
  const Json where = !domain_id.empty() ? Json{{"id", domain_id}}
                     : !domain.empty()  ? Json{{"name", domain}}
                                        : Json{{"id", "default"}};
  return {{"name", name}, {"domain", where}};
}

std::string keystone_request(const SwiftAccount& account) {
  const bool by_application = !account.application_secret.empty();
  const std::string method = by_application ? "application_credential" : "password";
  Json auth;
  auth["identity"]["methods"].push_back(method);
  Json& proof = auth["identity"][method];
  if (by_application && !account.application_id.empty()) {
    proof["id"] = account.application_id;
  } else {
    proof["user"] = reference(account.user_id, account.user, account.user_domain_id, account.user_domain);
    if (by_application) proof["name"] = account.application;
  }
  if (by_application) {
    proof["secret"] = account.application_secret;  // it has a scope of its own, and may not ask for one
  } else {
    proof["user"]["password"] = account.password;
    if (!account.project.empty() || !account.project_id.empty()) {
      auth["scope"]["project"] =
          reference(account.project_id, account.project, account.project_domain_id, account.project_domain);
    }
  }
  return Json{{"auth", auth}}.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// The object store's endpoint with the wanted interface, or else its public one.
std::string endpoint_in(const Json& token, const SwiftAccount& account) {
  std::string fallback;
  for (const auto& service : token.value("catalog", Json::array())) {
    if (service.at("type") != "object-store") continue;
    for (const auto& endpoint : service.at("endpoints")) {
      if (!account.region.empty() && endpoint.value("region", Json()) != account.region) continue;
      if (endpoint.at("interface") == account.interface) return endpoint.at("url");
      if (endpoint.at("interface") == "public" && fallback.empty()) fallback = endpoint.at("url");
    }
  }
  if (!fallback.empty()) return fallback;
  refuse("Keystone lists no object store{}; check the project and the region in {}",
         account.region.empty() ? "" : fmt::format(" in the region {:?}", account.region), account.source);
}

/// Messages quote nothing of the reply, which may repeat the password.
Session log_in(const SwiftAccount& account) {
  const std::string body = account.keystone ? keystone_request(account) : "";
  http::Request request{.url = account.auth_url, .body = body, .ca_file = account.ca_file};
  if (account.keystone) {
    request.method = "POST";
    request.headers = {"Content-Type: application/json"};
  } else {
    request.credentials.headers = {"X-Auth-User: " + account.user, "X-Auth-Key: " + account.password};
  }
  const http::Response response = http::perform(request);
  const auto server = http::origin_of(account.auth_url);
  if (response.status == 401 || response.status == 403) {
    refuse("{} does not accept the login; check the user, password and project in {}", server, account.source);
  }
  Session session{account.storage_url, response.header(account.keystone ? "x-subject-token" : "x-auth-token")};
  if (!response.ok() || session.token.empty()) {
    refuse("{} answers the login with status {} and no token; check the URL in {}", server, response.status,
           account.source);
  }
  if (!session.storage_url.empty()) return session;
  try {
    session.storage_url = account.keystone ? endpoint_in(Json::parse(response.body).at("token"), account)
                                           : response.header("x-storage-url");
  } catch (const Json::exception&) {
    refuse("{} does not answer as Keystone does; check the URL in {}", server, account.source);
  }
  return session;
}

/// As in Hadoop, the first dot starts the provider's name. A dot in a container's name is written %2E.
std::string container_of(const Url& url) { return percent_decoded(url.authority.substr(0, url.authority.find('.'))); }

std::vector<std::string> conditions(IfExists if_exists) {
  if (if_exists == IfExists::refuse) return {"If-None-Match: *"};
  return {};
}

class SwiftStore final : public Store {
 public:
  explicit SwiftStore(SwiftAccount account)
      : account_(std::move(account)), session_{account_.storage_url, account_.token} {}

  std::string description() const override {
    if (account_.auth_url.empty()) return "Swift, with the token in OS_AUTH_TOKEN";
    return fmt::format("Swift, through {} at {}, with {}", account_.keystone ? "Keystone" : "TempAuth",
                       http::origin_of(account_.auth_url), account_.source);
  }

  std::string address(const Url& url) override {
    return fmt::format("{}/{}{}{}", trimmed(session().storage_url, "/"), percent_encoded(container_of(url)),
                       url.key.empty() ? "" : "/", percent_encoded(url.key, "/"));
  }

  std::optional<Object> find(const Url& url) override {
    const Reply reply = send(url, {.method = "HEAD"});
    if (reply.status == 404) return std::nullopt;
    if (!reply.ok()) fail(url, "open", reply);
    Object object = object_of(url, reply);
    object.segmented = reply.headers.contains("x-static-large-object");
    if (!object.segmented && !reply.headers.contains("x-object-manifest")) object.md5 = object.version;
    return object;
  }

  void remove(const Url& url) override {
    const auto object = find(url);
    if (object) erase(url, object->segmented ? "?multipart-manifest=delete" : "");
  }

 protected:
  Page list_page(const Url& url, const std::string& prefix, Depth depth, const std::string& marker,
                 std::size_t most) override {
    const Reply reply = send(
        url.with_key(""), {},
        fmt::format("?format=json&prefix={}&marker={}{}{}", percent_encoded(prefix), percent_encoded(marker),
                    depth == Depth::children ? "&delimiter=%2F" : "", most > 0 ? fmt::format("&limit={}", most) : ""));
    if (reply.status == 404 || reply.status == 204) return {};
    if (!reply.ok()) fail(url, "list", reply);
    Page page;
    try {
      for (const auto& item : Json::parse(reply.body)) {
        page.next = item.at(item.contains("subdir") ? "subdir" : "name");
        page.entries.push_back({page.next, item.value("bytes", std::int64_t{0})});
      }
    } catch (const Json::exception&) {
      throw std::runtime_error(url.name() + ": the server's listing is not Swift's");
    }
    return page;
  }

  Reply put(const Url& url, std::string_view bytes, IfExists if_exists) override {
    http::Request request{.method = "PUT", .headers = conditions(if_exists), .body = bytes};
    request.headers.push_back("ETag: " + Md5(bytes).hex());
    return create(url, request, "");
  }

  /// A static large object. Its segments go to a container of their own, so that listings do not show them.
  Reply put_parts(const Url& url, const std::vector<std::string_view>& parts, IfExists if_exists) override {
    Url segments = url.with_key(url.key + "/windlass-segments");
    segments.authority.insert(std::min(url.authority.find('.'), url.authority.size()), "_segments");
    const auto replaced =
        if_exists == IfExists::replace ? list(segments, segments.prefix(), Depth::all) : std::vector<Entry>();
    const auto upload = fmt::format("{:08x}", std::random_device()());
    const auto segment = [&](std::size_t part) { return segments / fmt::format("{}/{:04}", upload, part); };

    std::vector<Json> manifest(parts.size());
    in_parallel(parts.size(), [&](std::size_t part) {
      const Reply reply = put(segment(part), parts[part], IfExists::replace);
      if (!reply.ok()) fail(url, "write a segment", reply);
      manifest[part] = {{"path", fmt::format("/{}/{}", container_of(segments), segment(part).key)},
                        {"etag", trimmed(reply.header("etag"), "\"")},
                        {"size_bytes", parts[part].size()}};
    });
    const std::string body = Json(manifest).dump();
    Reply reply =
        create(url, {.method = "PUT", .headers = conditions(if_exists), .body = body}, "?multipart-manifest=put");
    if (reply.ok()) {
      in_parallel(replaced.size(), [&](std::size_t i) { erase(segments.with_key(replaced[i].key), ""); });
    } else if (!reply.repeated) {
      in_parallel(parts.size(), [&](std::size_t part) { erase(segment(part), ""); });
    }
    return reply;
  }

  void authorize(http::Request& request) override {
    request.credentials.headers = {"X-Auth-Token: " + session().token};
    request.headers.emplace_back("X-Newest: true");  // any one replica may lag behind a write
    request.ca_file = account_.ca_file;
  }

  bool adapt(const http::Request& refused, const http::Response& response) override {
    if (response.status == 422) throw http::Interrupted("the upload arrived damaged");
    if (response.status == 409 && refused.method == "GET")
      throw http::Interrupted("a segment is missing or has changed");
    if (response.status != 401 || account_.auth_url.empty()) return false;
    const std::scoped_lock lock(mutex_);
    if (refused.credentials.headers.front().ends_with(session_.token))
      session_ = {};  // unless another thread was first
    return true;
  }

  std::string explain(const http::Response& response) const override {
    switch (response.status) {
      case 401:
        return fmt::format("the token from {} has expired or is not accepted", account_.source);
      case 403:
        return fmt::format("access is denied to the user in {}", account_.source);
      case 413:
        return "the store's quota or size limit is reached";
      default:
        return "the store refuses";
    }
  }

 private:
  Session session() {
    const std::scoped_lock lock(mutex_);
    if (session_.token.empty() || session_.storage_url.empty()) session_ = log_in(account_);
    return session_;
  }

  /// Makes the container if need be, as a local write makes folders.
  Reply create(const Url& url, const http::Request& request, const std::string& query) {
    Reply reply = send(url, request, query);
    if (reply.status != 404) return reply;
    require(url.with_key(""), {.method = "PUT"}, "", "create the container");
    return send(url, request, query);
  }

  void erase(const Url& url, const std::string& query) {
    const Reply reply = send(url, {.method = "DELETE"}, query);
    if (!reply.ok() && reply.status != 404) fail(url, "remove", reply);
  }

  SwiftAccount account_;
  std::mutex mutex_;
  Session session_;
};

}  // namespace

std::shared_ptr<Store> swift_store(const Url& url) {
  const auto dot = url.authority.find('.');
  const SwiftAccount account = find_swift_account(dot == std::string::npos ? "" : url.authority.substr(dot + 1));
  static std::mutex mutex;
  static std::map<SwiftAccount, std::shared_ptr<Store>> stores;  // so that a process logs in once
  const std::scoped_lock lock(mutex);
  auto& store = stores[account];
  if (!store) store = std::make_shared<SwiftStore>(account);
  return store;
}

}  // namespace windlass::storage
