#include "storage/store.hpp"

#include <algorithm>
#include <charconv>

#include "base/fail.hpp"
#include "base/portable.hpp"

namespace windlass::storage {
namespace {

constexpr std::size_t kLeastPartBytes = std::size_t{32} << 20U;
constexpr std::size_t kMostParts = 1000;  // Swift's limit; S3 takes 10,000
constexpr int kMostAdaptations = 2;       // say, a region and then a token

/// Gives errors of the layers below the name of the location.
template <typename Work>
auto naming(const Url& url, const Work& work) {
  try {
    return work();
  } catch (const ObjectChanged&) {
    throw;
  } catch (const InputError& error) {
    refuse("{}: {}", url.name(), error.what());
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: {}", url.name(), error.what()));
  }
}

std::string version_of(const http::Response& response) {
  const auto tag = response.header("etag");
  return tag.empty() ? response.header("last-modified") : std::string(trimmed(tag, "\""));
}

}  // namespace

std::shared_ptr<Store> store_of(const Url& url) {
  return naming(url, [&] {
    return url.scheme == "swift" ? swift_store(url) : url.scheme == "s3" ? s3_store(url) : web_store();
  });
}

http::Response Store::attempt(const Url& url, const http::Request& request, const std::string& query) {
  // A listing can give such a key. libcurl would resolve the dots, and reach another object.
  if (const auto path = '/' + url.key + '/';
      path.find("/../") != std::string::npos || path.find("/./") != std::string::npos) {
    refuse(R"(a name with "." or ".." between its slashes cannot be addressed)");
  }
  for (int adaptations = 0;; ++adaptations) {
    http::Request sent = request;
    authorize(sent);
    sent.url = address(url) + query;
    http::Response response = http::perform(sent);
    if (adaptations == kMostAdaptations || !adapt(sent, response)) return response;
  }
}

Store::Reply Store::send(const Url& url, http::Request request, const std::string& query) {
  return naming(url, [&] {
    http::Response response;
    int attempts = 0;
    http::retry([&] {
      ++attempts;
      response = attempt(url, request, query);
    });
    return Reply{std::move(response), attempts > 1};
  });
}

Store::Reply Store::require(const Url& url, http::Request request, const std::string& query, std::string_view action) {
  Reply reply = send(url, std::move(request), query);
  if (!reply.ok()) fail(url, action, reply);
  return reply;
}

void Store::fail(const Url& url, std::string_view action, const http::Response& response) const {
  const auto message =
      fmt::format("{}: cannot {}: {} (status {})", url.name(), action, explain(response), response.status);
  if (response.status >= 500) throw std::runtime_error(message);
  throw InputError(message);
}

Object Store::object_of(const Url& url, const http::Response& response) {
  const auto range = response.header("content-range");  // "bytes 0-0/SIZE"
  const auto size = range.empty() ? response.header("content-length") : range.substr(range.find('/') + 1);
  Object object{{.size = -1, .version = version_of(response)}};
  std::from_chars(size.data(), size.data() + size.size(), object.size);
  if (object.size < 0) refuse("{}: the server does not tell the file's size; download it first", url.name());
  return object;
}

std::optional<Object> Store::find(const Url& url) {
  // Unlike HEAD, this gets the reason for a refusal, and suits a URL that is signed for GET.
  http::Request request{.headers = {"Range: bytes=0-0"},
                        .sink = [](const auto& reply, auto) { return reply.status == 206; }};
  const Reply reply = send(url, std::move(request));
  if (reply.status == 404) return std::nullopt;
  if (reply.status == 416) return Object{{.size = 0, .version = "empty"}};
  if (!reply.ok()) fail(url, "open", reply);
  Object object = object_of(url, reply);
  object.has_ranges = reply.status == 206;
  return object;
}

void Store::read(const Url& url, const Object& object, Range bytes, const std::function<void(std::string_view)>& sink) {
  const ObjectChanged changed(url.name() + ": the object changed while it was being read");
  http::Response response{.status = 200};
  const auto request_the_rest = [&] {
    std::optional<std::int64_t> unwanted;  // a server without ranges starts from the top
    const auto take = [&](const http::Response& reply, std::string_view piece) {
      if (!unwanted && version_of(reply) != object.version) throw ObjectChanged(changed);
      if (!unwanted) unwanted = reply.status == 206 ? 0 : bytes.begin;
      const auto skipped = std::min<std::int64_t>(*unwanted, std::ssize(piece));
      *unwanted -= skipped;
      piece = piece.substr(skipped, bytes.size());
      sink(piece);
      bytes.begin += std::ssize(piece);
      return reply.status == 206 || !bytes.empty();
    };
    const auto start = bytes.begin;
    try {
      response = attempt(url, {.headers = {fmt::format("Range: bytes={}-{}", start, bytes.end - 1)}, .sink = take}, "");
      if (response.ok() && !bytes.empty()) throw http::Interrupted("the server sent less than was asked for");
    } catch (const http::Interrupted&) {
      if (bytes.begin == start) throw;  // progress renews our patience
    }
  };
  naming(url, [&] {
    while (response.ok() && !bytes.empty()) http::retry(request_the_rest);
  });
  if (response.status == 404 || response.status == 416) throw ObjectChanged(changed);
  if (!response.ok()) fail(url, "read", response);
}

std::vector<Entry> Store::list(const Url& url, const std::string& prefix, Depth depth, std::size_t most) {
  std::vector<Entry> entries;
  for (std::string marker;;) {
    Page page = list_page(url, prefix, depth, marker, most);
    entries.insert(entries.end(), page.entries.begin(), page.entries.end());
    if (page.next.empty() || (most > 0 && entries.size() >= most)) return entries;
    if (page.next == marker) throw std::runtime_error(url.name() + ": the server repeats a page of the listing");
    marker = std::move(page.next);
  }
}

bool Store::holds(const Url& url, std::string_view bytes) {
  const auto object = find(url);
  bool same = object && object->size == std::ssize(bytes);
  if (!same) return false;
  read(url, *object, {0, object->size}, [&](std::string_view piece) {
    same = same && bytes.starts_with(piece);
    bytes.remove_prefix(piece.size());
  });
  return same;
}

void Store::write(const Url& url, std::string_view bytes, IfExists if_exists) {
  if (url.key.empty()) refuse("{}: names no file", url.name());
  std::vector<std::string_view> parts;
  const auto part_bytes = std::max(kLeastPartBytes, ceil_div(bytes.size(), kMostParts));
  for (std::size_t at = 0; at < bytes.size(); at += part_bytes) parts.push_back(bytes.substr(at, part_bytes));

  const Reply reply = parts.size() > 1 ? put_parts(url, parts, if_exists) : put(url, bytes, if_exists);
  if (reply.ok() || (reply.repeated && holds(url, bytes))) return;
  if (reply.status == 412) refuse("{}: already exists, and is never overwritten", url.name());
  fail(url, "write", reply);
}

}  // namespace windlass::storage
