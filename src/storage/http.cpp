#include "storage/http.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <exception>
#include <memory>
#include <random>
#include <thread>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "storage/url.hpp"

namespace windlass::storage::http {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int kMaxRedirects = 5;
constexpr std::size_t kMaxBodyBytes = std::size_t{64} << 20U;  // of listings and errors: files go to a sink
constexpr long kConnectSeconds = 15;
constexpr long kReadStallSeconds = 30;
constexpr long kWriteStallSeconds = 120;  // a store may think for long before it confirms an upload
constexpr long kBufferBytes = 512 << 10;
constexpr Seconds kDefaultPatience{60};
constexpr Seconds kFirstPause{0.1};
constexpr Seconds kLongestPause{15};

template <typename Number>
Number number_or(std::string_view text, Number otherwise) {
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return otherwise;
}

CURL* this_threads_handle() {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  thread_local const std::unique_ptr<CURL, void (*)(CURL*)> kHandle(curl_easy_init(), curl_easy_cleanup);
  if (kStarted != CURLE_OK || !kHandle) throw std::runtime_error("cannot start libcurl");
  return kHandle.get();
}

/// One request to one URL.
class Transfer {
 public:
  Transfer(const Request& request, std::string url, bool trusted) : request_(request), url_(std::move(url)) {
    set(CURLOPT_URL, url_.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "windlass");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, only_reads() ? kReadStallSeconds : kWriteStallSeconds);
    set(CURLOPT_BUFFERSIZE, kBufferBytes);
    set(CURLOPT_UPLOAD_BUFFERSIZE, kBufferBytes);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_HEADERFUNCTION, &receive<&Transfer::take_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &receive<&Transfer::take_body>);
    set(CURLOPT_WRITEDATA, this);
    const auto ca_file = request.ca_file.empty() ? environment_variable("SSL_CERT_FILE") : request.ca_file;
    if (!ca_file.empty()) set(CURLOPT_CAINFO, ca_file.c_str());
    set_method();
    add_headers(request.headers);
    if (trusted) add_credentials(request.credentials);
    set(CURLOPT_HTTPHEADER, headers_.get());
  }
  ~Transfer() { curl_easy_reset(curl_); }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  bool only_reads() const { return request_.method == "GET" || request_.method == "HEAD"; }

  Response run() {
    const CURLcode code = curl_easy_perform(curl_);
    if (thrown_) std::rethrow_exception(thrown_);
    if (code != CURLE_OK && !satisfied_) fail(code);
    return std::move(response_);
  }

  /// Empty unless the response is a redirect.
  std::string redirect() const {
    const char* url = nullptr;
    curl_easy_getinfo(curl_, CURLINFO_REDIRECT_URL, &url);
    return url == nullptr ? "" : url;
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = curl_easy_setopt(curl_, option, value);
    if (code != CURLE_OK) throw std::runtime_error(fmt::format("libcurl: {}", curl_easy_strerror(code)));
  }

  void set_method() {
    set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    if (request_.method == "HEAD") set(CURLOPT_NOBODY, 1L);
    if (request_.method != "PUT" && request_.method != "POST") return;
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
    set(CURLOPT_POSTFIELDS, request_.body.empty() ? "" : request_.body.data());
    const auto names_type = [](const std::string& header) { return header.starts_with("Content-Type:"); };
    if (std::ranges::none_of(request_.headers, names_type)) add_headers({"Content-Type: application/octet-stream"});
  }

  void add_headers(const std::vector<std::string>& headers) {
    for (const auto& header : headers) {
      if (header.find_first_of("\r\n") != std::string::npos) {
        refuse("the value for {} holds a line break", header.substr(0, header.find(':')));
      }
      headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
    }
  }

  void add_credentials(const Credentials& credentials) {
    add_headers(credentials.headers);
    if (credentials.aws_key.empty()) return;
    set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", credentials.aws_region).c_str());
    set(CURLOPT_USERNAME, credentials.aws_key.c_str());
    set(CURLOPT_PASSWORD, credentials.aws_secret.c_str());
  }

  template <auto kTake>
  static std::size_t receive(char* bytes, std::size_t /*one*/, std::size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      (transfer.*kTake)({bytes, count});
    } catch (...) {
      transfer.thrown_ = std::current_exception();  // it must not unwind through C
    }
    return transfer.thrown_ || transfer.satisfied_ ? CURL_WRITEFUNC_ERROR : count;
  }

  void take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {
      response_ = {.status = number_or(line.substr(line.find(' ') + 1), 0)};
    } else if (const auto colon = line.find(':'); colon != std::string_view::npos) {
      response_.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
    }
  }

  void take_body(std::string_view bytes) {
    if (request_.sink && response_.ok()) {
      satisfied_ = !request_.sink(response_, bytes);
      return;
    }
    if (response_.body.size() > kMaxBodyBytes) refuse("{} sent a reply of more than 64 MiB", origin_of(url_));
    response_.body += bytes;
  }

  [[noreturn]] void fail(CURLcode code) const {
    const auto cause =
        fmt::format("{}: {}", origin_of(url_), error_.front() == '\0' ? curl_easy_strerror(code) : error_.data());
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
      refuse("{} (for a private authority, name its certificate in SSL_CERT_FILE)", cause);
    }
    if (code == CURLE_URL_MALFORMAT || code == CURLE_BAD_FUNCTION_ARGUMENT || code == CURLE_UNSUPPORTED_PROTOCOL)
      refuse("{}", cause);
    throw Interrupted(cause);
  }

  const Request& request_;
  std::string url_;
  CURL* curl_ = this_threads_handle();
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> error_{};
  Response response_;
  bool satisfied_ = false;
  std::exception_ptr thrown_;
};

bool may_pass(int status) {
  constexpr std::array kPassing{408, 429, 498, 500, 502, 503, 504};  // 498 is Swift's rate limit
  return std::ranges::count(kPassing, status) > 0;
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parts(curl_url(), curl_url_cleanup);
  const CURLUcode code = curl_url_set(parts.get(), CURLUPART_URL, url.c_str(), 0);
  if (code != CURLUE_OK) refuse("the server's address is no http:// or https:// URL: {}", curl_url_strerror(code));
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parts.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return lower_case(text == nullptr ? "" : text);
  };
  return fmt::format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT));
}

Response perform(const Request& request) {
  const std::string home = origin_of(request.url);
  std::string url = request.url;
  bool trusted = true;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    Transfer transfer(request, url, trusted);
    Response response = transfer.run();
    const std::string from = origin_of(url);
    if (may_pass(response.status)) {
      throw Interrupted(fmt::format("{} answers with status {}", from, response.status),
                        std::chrono::seconds(number_or(response.header("retry-after"), 0)));
    }
    url = transfer.redirect();
    if (url.empty()) return response;
    const std::string to = origin_of(url);
    trusted = trusted && to == home;
    if (from.starts_with("https:") && !to.starts_with("https:")) refuse("{} redirects to {}, without TLS", from, to);
    if (!trusted && !transfer.only_reads()) {
      refuse("{} redirects to {}; credentials and data are not sent to another host", from, to);
    }
  }
  refuse("{} redirects more than {} times", home, kMaxRedirects);
}

void retry(const std::function<void()>& attempt) {
  const Seconds patience(number_or(environment_variable("WINDLASS_RETRY_SECONDS"), kDefaultPatience.count()));
  const auto start = std::chrono::steady_clock::now();
  Seconds pause = kFirstPause;
  for (int attempts = 1;; ++attempts) {
    try {
      attempt();
      return;
    } catch (const Interrupted& error) {
      const Seconds spent = std::chrono::steady_clock::now() - start;
      if (attempts > 1 && spent >= patience) {
        throw std::runtime_error(
            fmt::format("{} (gave up after {} attempts in {:.0f} s)", error.what(), attempts, spent.count()));
      }
      std::random_device random;  // so that a job's hosts do not all come back at once
      const Seconds wanted =
          std::max<Seconds>(pause * std::uniform_real_distribution(1.0, 1.5)(random), error.retry_after);
      std::this_thread::sleep_for(std::min(wanted, patience - spent));
      pause = std::min(2 * pause, kLongestPause);
    }
  }
}

}  // namespace windlass::storage::http
