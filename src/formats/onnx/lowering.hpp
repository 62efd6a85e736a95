#pragma once

#include <map>
#include <span>
#include <string>

#include "formats/onnx/call.hpp"

namespace windlass::onnx {

/// Refuses an opset that is too old, and lists every unsupported operator that an output needs, with its nodes.
void require_support(const File& file);

/// Runs the rules of the nodes that `outputs` need, from the `values` of the graph's inputs. A refusal names the node.
Values lower(Builder& builder, const Context& context, std::map<std::string, Value> values,
             std::span<const std::string> outputs);

}  // namespace windlass::onnx
