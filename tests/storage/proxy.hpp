#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

struct ssl_ctx_st;

namespace windlass::testing {

/// One request, and what the proxy is to do with it.
struct Passage {
  static constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

  std::string method;
  std::string target;   // the path and query
  std::string headers;  // each ends in CRLF

  std::string reply;  // a status and headers to send in the server's place, as in "503 Busy\r\nRetry-After: 1"
  std::string reply_body;

  // Counted in bytes of the server's response, headers included.
  std::int64_t cut_after = kNever;
  std::int64_t stall_after = kNever;  // until the client leaves
  std::int64_t flip_at = kNever;

  bool has(std::string_view header) const { return headers.find(header) != std::string::npos; }
};

/// Listens on loopback in front of a real server, and spoils what `script` tells it to. Each connection carries one
/// request, and the script sees one at a time.
class Proxy {
 public:
  using Script = std::function<void(Passage&)>;

  /// With a file that holds a key and its certificate, it speaks TLS and forwards no request bodies.
  Proxy(int server_port, Script script, const std::filesystem::path& identity = {});
  ~Proxy();
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;

  std::string url() const;
  void set_script(Script script);

  /// The requests so far, as the script left them.
  std::vector<Passage> passages() const;
  int count(const std::function<bool(const Passage&)>& wanted) const;

  std::int64_t bytes_returned() const { return bytes_returned_; }

 private:
  void serve(int client);

  int server_port_;
  int listener_;
  int port_ = 0;
  std::shared_ptr<ssl_ctx_st> tls_;
  mutable std::mutex mutex_;
  Script script_;
  std::vector<Passage> passages_;
  std::atomic<std::int64_t> bytes_returned_ = 0;
  std::jthread acceptor_;
};

}  // namespace windlass::testing
