#include "proxy.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <sstream>
#include <system_error>

namespace windlass::testing {
namespace {

using Stream = std::unique_ptr<BIO, void (*)(BIO*)>;

Stream stream_of(int descriptor) { return {BIO_new_socket(descriptor, BIO_CLOSE), BIO_free_all}; }

sockaddr_in loopback(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/// Empty at the end.
std::string receive(const Stream& stream) {
  std::string bytes(1 << 16, '\0');
  bytes.resize(std::max(0, BIO_read(stream.get(), bytes.data(), static_cast<int>(bytes.size()))));
  return bytes;
}

bool send_all(const Stream& stream, std::string_view bytes) {
  for (std::size_t count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    if (BIO_write_ex(stream.get(), bytes.data(), bytes.size(), &count) != 1) return false;
  }
  return true;
}

void drain(const Stream& stream) {
  while (!receive(stream).empty()) {
  }
}

}  // namespace

Proxy::Proxy(int server_port, Script script, const std::filesystem::path& identity)
    : server_port_(server_port), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)), script_(std::move(script)) {
  std::signal(SIGPIPE, SIG_IGN);
  sockaddr_in address = loopback(0);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_, generic, size) != 0 || listen(listener_, SOMAXCONN) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "the proxy cannot listen");
  }
  port_ = ntohs(address.sin_port);
  if (!identity.empty()) {
    tls_.reset(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
    SSL_CTX_use_certificate_file(tls_.get(), identity.c_str(), SSL_FILETYPE_PEM);
    SSL_CTX_use_PrivateKey_file(tls_.get(), identity.c_str(), SSL_FILETYPE_PEM);
  }
  acceptor_ = std::jthread([this] {
    std::vector<std::jthread> connections;
    for (int client = 0; (client = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      connections.emplace_back([this, client] { serve(client); });
    }
  });
}

Proxy::~Proxy() {
  shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  close(listener_);
}

std::string Proxy::url() const { return fmt::format("http{}://127.0.0.1:{}", tls_ ? "s" : "", port_); }

void Proxy::set_script(Script script) {
  const std::scoped_lock lock(mutex_);
  script_ = std::move(script);
}

std::vector<Passage> Proxy::passages() const {
  const std::scoped_lock lock(mutex_);
  return passages_;
}

int Proxy::count(const std::function<bool(const Passage&)>& wanted) const {
  return static_cast<int>(std::ranges::count_if(passages(), wanted));
}

void Proxy::serve(int client) {
  Stream near = stream_of(client);
  if (tls_) near.reset(BIO_push(BIO_new_ssl(tls_.get(), 0), near.release()));
  std::string received;
  while (received.find("\r\n\r\n") == std::string::npos) {
    const auto more = receive(near);
    if (more.empty()) return;
    received += more;
  }
  const auto headers_start = received.find("\r\n") + 2;
  const auto headers_end = received.find("\r\n\r\n") + 2;
  Passage passage{.headers = received.substr(headers_start, headers_end - headers_start)};
  std::istringstream(received) >> passage.method >> passage.target;
  {
    const std::scoped_lock lock(mutex_);
    if (script_) script_(passage);
    passages_.push_back(passage);
  }
  if (!passage.reply.empty()) {
    send_all(near, fmt::format("HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}", passage.reply,
                               passage.reply_body.size(), passage.reply_body));
    drain(near);  // closing with a body unread would reset the connection before the reply is read
    return;
  }

  const int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const Stream far = stream_of(server);
  const sockaddr_in address = loopback(server_port_);
  if (connect(server, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return;
  send_all(far, fmt::format("{} {} HTTP/1.1\r\nConnection: close\r\n{}{}", passage.method, passage.target,
                            passage.headers, received.substr(headers_end)));
  std::jthread upward([&] {
    for (std::string bytes; !tls_ && !(bytes = receive(near)).empty();) send_all(far, bytes);
  });
  const auto limit = std::min(passage.cut_after, passage.stall_after);
  std::int64_t returned = 0;
  for (std::string bytes; !(bytes = receive(far)).empty() && returned < limit;) {
    bytes.resize(std::min<std::int64_t>(std::ssize(bytes), limit - returned));
    if (passage.flip_at >= returned && passage.flip_at - returned < std::ssize(bytes))
      bytes[passage.flip_at - returned] ^= 1;
    if (!send_all(near, bytes)) break;
    returned += std::ssize(bytes);
    bytes_returned_ += std::ssize(bytes);
  }
  if (returned != passage.stall_after) shutdown(client, SHUT_RDWR);
}

}  // namespace windlass::testing
