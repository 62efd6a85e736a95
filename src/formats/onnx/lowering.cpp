#include "formats/onnx/lowering.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.hpp"

namespace windlass::onnx {
namespace {

constexpr std::int64_t kOldestOpset = 13;
constexpr std::size_t kMostNamesShown = 5;

bool is_among(const NodeSpec& node, const std::set<std::string>& needed) {
  return std::ranges::any_of(node.outputs, [&](const std::string& name) { return needed.contains(name); });
}

class Lowering {
 public:
  Lowering(Builder& builder, const Context& context, std::map<std::string, Value> values)
      : builder_(builder), context_(context), values_(std::move(values)) {}

  const Value& value_of(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const auto found = context_.file.initializers.find(name);
    if (found == context_.file.initializers.end()) refuse("nothing before it gives the value '{}'", name);
    const Array& array = found->second;
    const Parameter* parameter = context_.roles.parameters.find(name);
    if (parameter == nullptr) return values_[name] = Builder::constant(array.shape, array.numbers(), array.kind);
    Value& value = values_[name] = builder_.value_of(builder_.graph().parameter(*parameter));
    if (parameter->kind == Parameter::Kind::frozen) value.stored = &array;
    return value;
  }

  void run(const NodeSpec& node, const std::set<std::string>& needed) {
    std::vector<std::optional<Value>> inputs;
    for (const std::string& name : node.inputs)
      inputs.push_back(name.empty() ? std::optional<Value>() : value_of(name));
    builder_.name = node.name;
    const Values outputs = find_operator(node.type)->lower(builder_, Call(context_, node, std::move(inputs)));
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!needed.contains(node.outputs[i])) continue;
      if (i >= outputs.size()) refuse("its output {} is not supported", i);
      values_[node.outputs[i]] = outputs[i];
    }
  }

 private:
  Builder& builder_;
  const Context& context_;
  std::map<std::string, Value> values_;
};

}  // namespace

void require_support(const File& file) {
  if (file.opset < kOldestOpset) {
    refuse("its opset is {}, and the oldest that is supported is {}: export it again, or use onnx.version_converter",
           file.opset, kOldestOpset);
  }
  const auto needed = needed_for(file, names_of(file.outputs));
  std::map<std::string, std::vector<std::string>> unsupported;
  for (const NodeSpec& node : file.nodes) {
    if (find_operator(node.type) == nullptr && is_among(node, needed)) unsupported[node.type].push_back(node.name);
  }
  std::string list;
  for (const auto& [type, names] : unsupported) {
    const auto shown = std::span(names).first(std::min(names.size(), kMostNamesShown));
    list += fmt::format("\n  {}: {}", type, fmt::join(shown, ", "));
    if (shown.size() < names.size()) list += fmt::format(" and {} more", names.size() - shown.size());
  }
  if (!list.empty()) refuse("these operators are not supported:{}", list);
}

Values lower(Builder& builder, const Context& context, std::map<std::string, Value> values,
             std::span<const std::string> outputs) {
  Lowering lowering(builder, context, std::move(values));
  const auto needed = needed_for(context.file, outputs);
  for (const NodeSpec& node : context.file.nodes) {
    try {
      if (is_among(node, needed)) lowering.run(node, needed);
    } catch (const InputError& error) {
      refuse("node '{}' ({}): {}", node.name, node.type, error.what());
    }
  }
  Values results;
  for (const std::string& name : outputs) results.push_back(lowering.value_of(name));
  return results;
}

}  // namespace windlass::onnx
