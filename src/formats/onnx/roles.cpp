#include "formats/onnx/roles.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <sstream>

#include "base/fail.hpp"
#include "formats/onnx/call.hpp"

namespace windlass::onnx {
namespace {

using Names = std::set<std::string>;

std::string note(const File& file, const std::string& key) {
  const auto found = file.notes.find(key);
  return found == file.notes.end() ? "" : found->second;
}

Names lines_of(const std::string& text) {
  Names lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.insert(line);
  return lines;
}

/// Goes back through the inputs that `follows(node, index)` accepts.
template <typename Follows>
Names sources_of(const File& file, std::span<const std::string> values, const Follows& follows) {
  Names found(values.begin(), values.end());
  for (const NodeSpec& node : std::views::reverse(file.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return found.contains(name); })) continue;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.inputs[i].empty() && follows(node, i)) found.insert(node.inputs[i]);
    }
  }
  return found;
}

bool is_data(const NodeSpec& node, std::size_t input) {
  const Operator* rule = find_operator(node.type);
  return rule != nullptr && (input >= 32 || (rule->settings >> input & 1U) == 0);
}

/// For a file that does not say. A lone number is a constant, unless it is a layer's weight or bias.
class Guess {
 public:
  explicit Guess(const File& file)
      : signature_(note(file, "pkg.torch.export.ExportedProgram.graph_signature")),
        data_(sources_of(file, names_of(file.outputs), is_data)) {
    for (const NodeSpec& node : file.nodes) {
      const std::string& type = node.type;
      if (type.starts_with("Conv") || type.ends_with("Normalization") || type == "Gemm" || type == "PRelu") {
        of_layers_.insert(node.inputs.begin(), node.inputs.end());
      }
    }
  }

  bool is_constant(const std::string& name, const Array& array) const {
    if (is_called("PARAMETER", name) || is_called("BUFFER", name) || of_layers_.contains(name)) return false;
    const auto is_finite = [](float value) { return std::isfinite(value); };
    return !data_.contains(name) || array.floats.size() == 1 || !std::ranges::all_of(array.floats, is_finite);
  }

  bool is_trained(const std::string& name) const {
    return data_.contains(name) && !is_called("BUFFER", name) && !is_called("CONSTANT_TENSOR", name);
  }

 private:
  bool is_called(std::string_view kind, const std::string& name) const {
    return signature_.find(fmt::format("{} target='{}'", kind, name)) != std::string::npos;
  }

  std::string signature_;
  Names data_;
  Names of_layers_;
};

Names running_statistics(const File& file) {
  const Names stored = lines_of(note(file, "windlass.stored_statistics"));
  Names running;
  for (const NodeSpec& node : file.nodes) {
    if (node.type != "BatchNormalization" || node.inputs.size() != 5 || stored.contains(node.inputs[3])) continue;
    running.insert({node.inputs[3], node.inputs[4]});
  }
  return running;
}

}  // namespace

bool Roles::is_running(const std::string& name) const {
  const Parameter* parameter = parameters.find(name);
  return parameter != nullptr && parameter->kind == Parameter::Kind::running;
}

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  return names;
}

Names needed_for(const File& file, std::span<const std::string> values) {
  return sources_of(file, values, [](const NodeSpec&, std::size_t) { return true; });
}

Roles find_roles(const File& file, std::span<const std::string> losses) {
  Roles roles{.detached = lines_of(note(file, "windlass.detached"))};
  for (const std::string& line : lines_of(note(file, "windlass.padding_rows"))) {
    std::istringstream words(line);
    std::int64_t row = 0;
    if (std::string name; std::getline(words >> row >> std::ws, name)) roles.padding_rows[name] = row;
  }

  const bool says = file.notes.contains(kTrainedNote);
  const Names listed = lines_of(note(file, kTrainedNote));
  const Names running = running_statistics(file);
  const Names in_losses = needed_for(file, losses);
  const Guess guess(file);
  for (const NodeSpec& node : file.nodes) {
    for (const std::string& name : node.inputs) {
      const auto found = file.initializers.find(name);
      if (found == file.initializers.end() || roles.parameters.find(name) != nullptr) continue;
      const Array& array = found->second;
      if (!array.is_float32() && listed.contains(name)) refuse("the weights '{}' are not float32", name);
      if (!array.is_float32() || (!says && guess.is_constant(name, array))) continue;
      const bool trained = in_losses.contains(name) && (says ? listed.contains(name) : guess.is_trained(name));
      roles.parameters.add({name, array.shape,
                            running.contains(name) ? Parameter::Kind::running
                            : trained              ? Parameter::Kind::trained
                                                   : Parameter::Kind::frozen});
    }
  }
  return roles;
}

}  // namespace windlass::onnx
