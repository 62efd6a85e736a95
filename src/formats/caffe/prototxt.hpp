#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.hpp"

namespace windlass::caffe {

/// An InputError that already names its file and line.
class PlacedError : public InputError {
 public:
  using InputError::InputError;
};

/// One `{ ... }` of a prototxt file, or the whole file. Fields are those of prototxt.proto, whose defaults stand in
/// for what the file leaves out. A block keeps its file's contents alive, and is cheap to copy.
class Block {
 public:
  enum class FileKind : std::uint8_t { net, solver };

  /// Refuses bad syntax. Unknown fields wait for `refuse_unknown_fields`, so that a better message can come first.
  static Block read(const std::string& path, FileKind kind);
  void refuse_unknown_fields() const;

  /// How many values the file gives.
  int count(std::string_view field) const;
  bool has(std::string_view field) const { return count(field) > 0; }

  /// T is bool, std::int64_t, float or double (which must be finite), std::string (an enum's name too) or Block.
  template <typename T>
  T get(std::string_view field, int index = 0) const;

  /// The values that the file gives.
  template <typename T>
  std::vector<T> all(std::string_view field) const {
    std::vector<T> values;
    values.reserve(count(field));
    for (int i = 0, end = count(field); i < end; ++i) values.push_back(get<T>(field, i));
    return values;
  }

  template <typename T>
  std::optional<T> given(std::string_view field) const {
    return has(field) ? std::optional(get<T>(field)) : std::nullopt;
  }

  bool flag(std::string_view field) const;
  std::int64_t integer(std::string_view field) const;
  float real(std::string_view field) const;
  std::string text(std::string_view field) const;
  Block child(std::string_view field) const;

  /// The same as `integer`, refusing a smaller value.
  std::int64_t at_least(std::int64_t least, std::string_view field) const;

  /// What the file gives, on one line and in one way for all its spellings, but for one field if that is named.
  std::string as_text(std::string_view without = {}) const;

  const std::string& file() const;

  /// "net.prototxt:12", followed inside a layer by ": conv1". The line is the field's, or else this block's.
  std::string place(std::string_view field = {}) const;

  template <typename... Args>
  [[noreturn]] void refuse_at(std::string_view field, fmt::format_string<Args...> cause, Args&&... args) const {
    throw PlacedError(place(field) + ": " + fmt::format(cause, std::forward<Args>(args)...));
  }

 private:
  struct View;
  explicit Block(std::shared_ptr<const View> view) : view_(std::move(view)) {}

  std::shared_ptr<const View> view_;
};

/// Caffe takes the paths in a file from the working directory. Where nothing is there, this also looks from the
/// folder of `named_in` and each of its parents. Returns `path` itself if it finds nothing.
std::string locate(const std::string& path, const std::string& named_in);

}  // namespace windlass::caffe
