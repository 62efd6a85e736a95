#include "storage/url.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <filesystem>

#include "base/fail.hpp"

namespace windlass::storage {
namespace {

constexpr std::string_view kAlphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

bool is_among(char letter, std::string_view letters) { return letters.find(letter) != std::string_view::npos; }

std::string normal_key(const Url& url, std::string_view key) {
  std::string normal(trimmed(std::filesystem::path(trimmed(key, "/")).lexically_normal().native(), "/"));
  if (normal == ".." || normal.starts_with("../")) refuse("{}: {:?} leads outside", url.with_key("").name(), key);
  return normal == "." ? "" : normal;
}

}  // namespace

std::string scheme_of(std::string_view location) {
  const auto in_scheme = [](char letter) { return is_among(letter, kAlphanumeric) || is_among(letter, "+-."); };
  const std::size_t end = std::ranges::find_if_not(location, in_scheme) - location.begin();
  return location.substr(end).starts_with(":/") ? lower_case(location.substr(0, end)) : "";
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char letter : text) {
    if (is_among(letter, kAlphanumeric) || is_among(letter, "-._~") || is_among(letter, kept)) {
      encoded += letter;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(letter));
    }
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char code = 0;
    const bool escaped =
        text.size() >= 3 && text[0] == '%' && std::from_chars(&text[1], &text[2] + 1, code, 16).ptr == &text[2] + 1;
    decoded += escaped ? static_cast<char>(code) : text[0];
    text.remove_prefix(escaped ? 3 : 1);
  }
  return decoded;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string_view trimmed(std::string_view text, std::string_view blanks) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

Url Url::parse(std::string_view location) {
  Url url{.scheme = scheme_of(location)};
  auto rest = location.substr(url.scheme.size() + 1);
  const bool has_authority = rest.starts_with("//");
  if (has_authority) {
    url.authority = rest.substr(2, rest.find_first_of("/?", 2) - 2);
    rest.remove_prefix(2 + url.authority.size());
  }
  const bool has_slash_in_password = url.scheme != "https" && is_among(':', url.authority) && is_among('@', rest);
  if (is_among('@', url.authority) || has_slash_in_password) {
    refuse("{}://...: a URL must not hold a user or password, which others could read in the list of processes",
           url.scheme);
  }
  if (url.scheme == "s3a" || url.scheme == "s3n") url.scheme = "s3";  // Hadoop's names
  if (url.scheme != "s3" && url.scheme != "swift" && url.scheme != "https") {
    refuse("{}: '{}:' locations are not supported; copy the files to a local path, or to swift://, s3:// or https://",
           location.substr(0, location.find('?')), url.scheme);
  }
  if (url.scheme == "https") {
    rest = rest.substr(0, rest.find('#'));
    url.query = rest.substr(std::min(rest.find('?'), rest.size()));
    rest.remove_suffix(url.query.size());
  }
  if (url.authority.empty()) {
    refuse("{}:{}{}: write swift://CONTAINER.PROVIDER/PATH, s3://BUCKET/KEY or https://HOST/PATH", url.scheme,
           has_authority ? "//" : "", rest);
  }
  url.key = normal_key(url, rest);
  return url;
}

Url Url::operator/(std::string_view name) const {
  return with_key(normal_key(*this, prefix() + (scheme == "https" ? percent_encoded(name, "/") : std::string(name))));
}

std::string Url::file_name() const {
  const auto last = key.empty() ? authority : key.substr(key.rfind('/') + 1);
  return scheme == "https" ? percent_decoded(last) : last;
}

std::string Url::name() const { return fmt::format("{}://{}{}{}", scheme, authority, key.empty() ? "" : "/", key); }

}  // namespace windlass::storage
