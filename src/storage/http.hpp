#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace windlass::storage::http {

struct Response {
  int status = 0;
  std::map<std::string, std::string> headers;  // by names in lower case
  std::string body;

  bool ok() const { return status / 100 == 2; }

  /// Empty if there is none.
  std::string header(const std::string& name) const;
};

/// What only the host that a request is addressed to may see.
struct Credentials {
  std::vector<std::string> headers;
  std::string aws_region;  // with the next two, signs the request for S3
  std::string aws_key;
  std::string aws_secret;
};

struct Request {
  std::string method = "GET";
  std::string url;
  std::vector<std::string> headers;  // "Name: value"
  std::string_view body;
  Credentials credentials;
  std::string ca_file;  // empty for $SSL_CERT_FILE, or else libcurl's own

  /// Takes a successful response's body as it arrives, and returns whether it wants more.
  std::function<bool(const Response&, std::string_view)> sink;
};

/// A failure that may pass: a cut connection, a stall, or a server that says it is overloaded.
class Interrupted : public std::runtime_error {
 public:
  explicit Interrupted(const std::string& cause, std::chrono::seconds pause = {})
      : std::runtime_error(cause), retry_after(pause) {}

  std::chrono::seconds retry_after;
};

/// One attempt, over a connection that this thread keeps. TLS is always verified. Only GET and HEAD follow a redirect
/// to another host, and do so without the credentials. Throws Interrupted, or InputError for what no retry can mend.
Response perform(const Request& request);

/// Calls `attempt` until it does not throw Interrupted, with growing pauses, for $WINDLASS_RETRY_SECONDS.
void retry(const std::function<void()>& attempt);

/// "scheme://host:port", which is all that messages show of a server's URL.
std::string origin_of(const std::string& url);

}  // namespace windlass::storage::http
