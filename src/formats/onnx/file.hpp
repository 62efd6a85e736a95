#pragma once

// An ONNX file as plain data. Only file.cpp sees protobuf.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/shape.hpp"

namespace windlass::onnx {

/// The back ends hold all of these as floats.
enum class Kind : std::uint8_t { real, integer, boolean };

/// The kind of one of ONNX's numbered element types. Refuses text, complex numbers and floats of under 32 bits.
Kind kind_of(std::int64_t element_type);

struct Array {
  Shape shape;
  Kind kind = Kind::real;
  std::vector<float> floats;   // if its type is float32
  std::vector<double> others;  // if not

  bool is_float32() const { return !floats.empty(); }
  std::vector<double> numbers() const {
    return is_float32() ? std::vector<double>(floats.begin(), floats.end()) : others;
  }
};

struct Attribute {
  enum class Form : std::uint8_t { integer, integers, real, reals, text, tensor, other };
  Form form = Form::other;
  Array array;  // for numbers too
  std::string text;
};

struct NodeSpec {
  std::string type;  // with its domain, unless that is ONNX's own
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
  std::string name;
};

inline constexpr std::int64_t kFreeExtent = -1;

/// An input or output of the graph.
struct Port {
  std::string name;
  std::optional<Shape> shape;
  Kind kind = Kind::real;
};

struct File {
  std::string name;
  std::string producer;
  std::int64_t opset = 0;
  std::vector<Port> inputs;  // those without an initializer
  std::vector<Port> outputs;
  std::vector<NodeSpec> nodes;
  std::map<std::string, Array> initializers;
  std::map<std::string, std::string> notes;     // the metadata of the model and of its graph
  std::shared_ptr<const std::string> skeleton;  // the file without the values of its float32 initializers
};

/// Reads external weights too, which must lie in or below the file's folder.
File read_file(const std::string& path);

/// A file that holds one TensorProto.
Array read_array(const std::string& path);

/// The file that was read, in one piece and set for inference, with these initializers replaced.
std::string with_weights(const File& file, const std::map<std::string, std::span<const float>>& weights);

/// A new file. Its ports are float32, and a free extent is the batch.
std::string serialize(const File& file);

}  // namespace windlass::onnx
