#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/builder.hpp"
#include "formats/onnx/roles.hpp"

namespace windlass::onnx {

/// What all nodes of one lowering share.
struct Context {
  const File& file;
  const Roles& roles;
  bool training = false;
  RandomKey key;
};

/// One node, as its operator's rule sees it. Whatever is missing or malformed is refused with the cause alone.
class Call {
 public:
  Call(const Context& shared, const NodeSpec& spec, std::vector<std::optional<Value>> inputs)
      : context(shared), node(spec), inputs_(std::move(inputs)) {}

  bool has(std::size_t input) const { return input < inputs_.size() && inputs_[input].has_value(); }
  const Value& operator[](std::size_t input) const;
  Values all() const;

  /// An input that must be known at load. Empty if it is left out.
  std::vector<double> numbers(std::size_t input) const;
  Shape whole_numbers(std::size_t input) const;

  /// Such an input, of one element.
  double number(std::size_t input, double absent) const;

  bool has(const std::string& attribute) const { return node.attributes.contains(attribute); }
  std::int64_t integer(const std::string& attribute, std::optional<std::int64_t> absent = {}) const;
  bool flag(const std::string& attribute, bool absent = false) const { return integer(attribute, absent ? 1 : 0) != 0; }
  Shape integers(const std::string& attribute, const Shape& absent = {}) const;
  float real(const std::string& attribute, float absent) const;

  const std::string& text(const std::string& attribute) const;

  /// One of `choices`, by default the first.
  std::string_view choice(const std::string& attribute, std::initializer_list<std::string_view> choices) const;

  /// The attribute `axis`, as an axis of input 0.
  int axis(std::optional<std::int64_t> absent) const;

  const Context& context;
  const NodeSpec& node;

 private:
  std::vector<std::optional<Value>> inputs_;
};

/// Counts a negative axis from the end.
int axis_within(std::int64_t axis, int rank);
std::vector<int> axes_within(const Shape& axes, int rank);

/// The axes from `first` to the last.
std::vector<int> axes_from(int first, int rank);

struct Operator {
  std::string_view type;
  Values (*lower)(Builder&, const Call&);
  unsigned settings = 0;  // a bit for each input that is not data or weights, and so is never trained
};

std::span<const Operator> elementwise_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> window_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> reducing_operators();

Values einsum(Builder& b, const Call& in);

/// Null if it is not supported.
const Operator* find_operator(std::string_view type);

}  // namespace windlass::onnx
