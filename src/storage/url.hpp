#pragma once

#include <string>
#include <string_view>

namespace windlass::storage {

/// What precedes ":/" in a URL, in lower case; empty for a path, which may hold colons too.
std::string scheme_of(std::string_view location);

/// Escapes all but letters, digits, "-._~" and `kept`.
std::string percent_encoded(std::string_view text, std::string_view kept = "");
std::string percent_decoded(std::string_view text);

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text, std::string_view blanks = " \t\r\n");

/// A remote location, taken apart. In `swift://` and `s3://`, as in other clients, the key is literal text.
/// In `https://` it is as the server wants it, with escapes.
struct Url {
  std::string scheme;
  std::string authority;  // the bucket, "container.provider", or the host
  std::string key;        // without a slash at either end, and without "." and ".."
  std::string query;      // of an https URL, with its "?"

  /// Refuses other schemes, and a URL with a password in it.
  static Url parse(std::string_view location);

  Url with_key(std::string other) const { return {scheme, authority, std::move(other), query}; }
  Url operator/(std::string_view name) const;

  /// What the keys of the objects inside this folder start with.
  std::string prefix() const { return key.empty() ? "" : key + '/'; }

  std::string file_name() const;

  /// For messages: without the query.
  std::string name() const;
  std::string location() const { return name() + query; }
};

}  // namespace windlass::storage
