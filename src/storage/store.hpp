#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/range.hpp"
#include "storage/http.hpp"
#include "storage/storage.hpp"
#include "storage/url.hpp"

namespace windlass::storage {

/// One version of an object.
struct Object : FileInfo {
  std::string md5;  // of the contents; empty unless the store vouches for it
  bool segmented = false;
  bool has_ranges = true;
};

/// A key in a listing. A folder's ends in a slash.
struct Entry {
  std::string key;
  std::int64_t size = 0;
};

enum class Depth : std::uint8_t { children, all };

/// An object was replaced or removed while it was being read.
class ObjectChanged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bucket, a container or a web site. Every call retries what may pass and renews credentials that have expired, and
/// any thread may make it.
class Store {
 public:
  virtual ~Store() = default;

  /// The server, and where the credentials came from. It holds no secret.
  virtual std::string description() const = 0;

  /// The object's URL on its server, which tells equal names in different stores apart.
  virtual std::string address(const Url& url) = 0;

  virtual std::optional<Object> find(const Url& url);

  /// Gives `sink` some bytes of that version, in order. After a cut, it goes on from where it was.
  void read(const Url& url, const Object& object, Range bytes, const std::function<void(std::string_view)>& sink);

  /// The keys that start with `prefix`. With `most`, the listing may end once it has that many.
  std::vector<Entry> list(const Url& url, const std::string& prefix, Depth depth, std::size_t most = 0);

  /// Large contents go in parts, several at once. A reader sees all or none.
  void write(const Url& url, std::string_view bytes, IfExists if_exists);

  virtual void remove(const Url& url) = 0;

 protected:
  struct Page {
    std::vector<Entry> entries;
    std::string next;  // the marker of the next page; empty after the last
  };

  struct Reply : http::Response {
    bool repeated = false;  // so an earlier attempt may have taken effect
  };

  virtual Page list_page(const Url& url, const std::string& prefix, Depth depth, const std::string& marker,
                         std::size_t most) = 0;

  /// Each returns the reply to the request that creates the object.
  virtual Reply put(const Url& url, std::string_view bytes, IfExists if_exists) = 0;
  virtual Reply put_parts(const Url& url, const std::vector<std::string_view>& parts, IfExists if_exists) = 0;

  /// Adds credentials and trusted certificates.
  virtual void authorize(http::Request& request) = 0;

  /// Acts on a refusal that new credentials or settings may overcome, and returns whether to ask again. May throw
  /// http::Interrupted.
  virtual bool adapt(const http::Request& refused, const http::Response& response) = 0;

  /// What a refusal means to a user, beyond its status.
  virtual std::string explain(const http::Response& response) const = 0;

  /// `query` starts with "?". The request's own `url` is filled in.
  Reply send(const Url& url, http::Request request, const std::string& query = "");

  /// The same, but refuses unless it succeeds. `action` completes "cannot ...".
  Reply require(const Url& url, http::Request request, const std::string& query, std::string_view action);

  [[noreturn]] void fail(const Url& url, std::string_view action, const http::Response& response) const;

  /// From the headers of a response to HEAD or GET.
  static Object object_of(const Url& url, const http::Response& response);

 private:
  http::Response attempt(const Url& url, const http::Request& request, const std::string& query);
  bool holds(const Url& url, std::string_view bytes);
};

/// The store of a URL, with the credentials that the environment gives now.
std::shared_ptr<Store> store_of(const Url& url);

std::shared_ptr<Store> swift_store(const Url& url);
std::shared_ptr<Store> s3_store(const Url& url);
std::shared_ptr<Store> web_store();

}  // namespace windlass::storage
