#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace windlass {

/// XXH3's 64 bits over bytes that come in parts.
class Checksum {
 public:
  Checksum();
  ~Checksum();
  Checksum(const Checksum&) = delete;
  Checksum& operator=(const Checksum&) = delete;

  void add(std::string_view bytes);

  /// 16 hexadecimal digits, as `xxhsum -H3` prints them.
  std::string digits() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string checksum_of(std::string_view bytes);

/// The bytes of a span or a vector.
template <typename Values>
std::string_view bytes_of(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(*values.data())};
}

}  // namespace windlass
