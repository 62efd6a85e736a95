#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace windlass {

/// Zeroed, page-aligned private memory. A page costs nothing until it is touched.
class Pages {
 public:
  Pages() = default;
  explicit Pages(std::size_t bytes);
  ~Pages();
  Pages(Pages&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Pages& operator=(Pages&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }

  /// To at least this size, keeping the contents. The address changes, but large memory is remapped and not copied.
  void grow(std::size_t bytes);

  std::size_t size() const { return bytes_.size(); }

  template <typename T = std::byte>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace windlass
