#include "formats/onnx/lowering.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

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
    if (sequences_.contains(name)) refuse("'{}' is a sequence, which only SequenceAt can read", name);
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
    if (node.type == "SequenceAt") inputs.emplace_back(item_for(node));
    for (const std::string& name : std::span(node.inputs).subspan(inputs.size())) {
      inputs.push_back(name.empty() ? std::optional<Value>() : value_of(name));
    }
    builder_.name = node.name;
    const Values outputs = find_operator(node.type)->lower(builder_, Call(context_, node, std::move(inputs)));
    if (node.type == "SplitToSequence") {
      sequences_[node.outputs.front()] = outputs;
      return;
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!needed.contains(node.outputs[i])) continue;
      if (i >= outputs.size()) refuse("its output {} is not supported", i);
      values_[node.outputs[i]] = outputs[i];
    }
  }

 private:
  Value item_for(const NodeSpec& node) {
    const auto found = node.inputs.size() == 2 ? sequences_.find(node.inputs[0]) : sequences_.end();
    if (found == sequences_.end()) refuse("it needs a sequence from SplitToSequence, and a position");
    const double position = Call(context_, node, {std::nullopt, value_of(node.inputs[1])}).number(1, 0);
    const auto count = static_cast<double>(found->second.size());
    if (!(position >= -count && position < count)) refuse("there is no item {} among {}", position, count);
    return found->second.at(static_cast<std::size_t>(std::floor(position) + (position < 0 ? count : 0)));
  }

  Builder& builder_;
  const Context& context_;
  std::map<std::string, Value> values_;
  std::map<std::string, Values> sequences_;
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
