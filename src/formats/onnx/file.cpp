#include "formats/onnx/file.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <limits>

#include "base/fail.hpp"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass::onnx {
namespace {

using ::onnx::AttributeProto;
using ::onnx::ModelProto;
using ::onnx::TensorProto;

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

constexpr std::size_t kMaxFileBytes = std::numeric_limits<int>::max();  // protobuf's limit
constexpr int kMaxNodes = 200000;
constexpr std::size_t kMaxWeightBytes = kMaxFileBytes - (std::size_t{64} << 20);

template <typename Stored, typename Target>
void decode(std::string_view bytes, std::vector<Target>& values) {
  if (bytes.size() % sizeof(Stored) != 0) refuse("its data ends inside a number");
  values.resize(bytes.size() / sizeof(Stored));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored value{};
    std::memcpy(&value, &bytes[i * sizeof value], sizeof value);
    values[i] = static_cast<Target>(value);
  }
}

void decode_raw(int type, std::string_view bytes, Array& array) {
  if (type == TensorProto::FLOAT) {
    decode<float>(bytes, array.floats);
    return;
  }
  static const std::map<int, void (*)(std::string_view, std::vector<double>&)> kDecoders{
      {TensorProto::DOUBLE, decode<double>},      {TensorProto::BOOL, decode<std::uint8_t>},
      {TensorProto::INT8, decode<std::int8_t>},   {TensorProto::UINT8, decode<std::uint8_t>},
      {TensorProto::INT16, decode<std::int16_t>}, {TensorProto::UINT16, decode<std::uint16_t>},
      {TensorProto::INT32, decode<std::int32_t>}, {TensorProto::UINT32, decode<std::uint32_t>},
      {TensorProto::INT64, decode<std::int64_t>}, {TensorProto::UINT64, decode<std::uint64_t>}};
  kDecoders.at(type)(bytes, array.others);
}

bool parse(const std::string& path, google::protobuf::MessageLite& message) {
  const storage::MappedFile file(storage::fetch(path));
  if (file.bytes().size() > kMaxFileBytes) refuse("{}: is past the limit of 2 GiB for an ONNX file", path);
  return message.ParseFromArray(file.bytes().data(), static_cast<int>(file.bytes().size()));
}

/// Reads the tensors of one model, and each of its external files once.
class TensorReader {
 public:
  explicit TensorReader(const std::string& path) : folder_(storage::parent(path)) {}

  Array read(const TensorProto& tensor) {
    Array array{Shape(tensor.dims().begin(), tensor.dims().end()), kind_of(tensor.data_type())};
    const auto append = [&](const auto& values) {
      array.others.insert(array.others.end(), values.begin(), values.end());
    };
    if (tensor.data_location() == TensorProto::EXTERNAL) {
      decode_raw(tensor.data_type(), external_bytes(tensor), array);
    } else if (tensor.has_raw_data()) {
      decode_raw(tensor.data_type(), tensor.raw_data(), array);
    } else if (tensor.data_type() == TensorProto::FLOAT) {
      array.floats.assign(tensor.float_data().begin(), tensor.float_data().end());
    } else {
      append(tensor.int32_data());
      append(tensor.int64_data());
      append(tensor.uint64_data());
      append(tensor.double_data());
    }
    const auto count = std::ssize(array.floats) + std::ssize(array.others);
    if (count != element_count(array.shape)) refuse("it has {} values for the shape {}", count, to_string(array.shape));
    return array;
  }

  /// So that the tensor needs no other file.
  void embed(TensorProto& tensor) {
    if (tensor.data_location() == TensorProto::EXTERNAL) tensor.set_raw_data(external_bytes(tensor));
    tensor.clear_external_data();
    tensor.clear_data_location();
  }

 private:
  std::string_view external_bytes(const TensorProto& tensor) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
    const std::filesystem::path name = std::filesystem::path(entries["location"]).lexically_normal();
    if (name.empty() || name.is_absolute() || *name.begin() == "..") {
      refuse("its data is in '{}', which is outside the model's folder", entries["location"]);
    }
    if (!files_.contains(name))
      files_.try_emplace(name, storage::fetch(storage::join(folder_.empty() ? "." : folder_, name.string())));

    const std::string_view bytes = files_.at(name).bytes();
    const auto number = [&](const std::string& key, std::size_t absent, std::size_t most) {
      const std::string& text = entries[key];
      std::size_t value = absent;
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      if (!text.empty() && (error != std::errc{} || end != text.data() + text.size() || value > most)) {
        refuse("the {} {} does not fit {}, which has {} bytes", key, text, name.string(), bytes.size());
      }
      return value;
    };
    const std::size_t offset = number("offset", 0, bytes.size());
    const std::string_view own = bytes.substr(offset, number("length", bytes.size(), bytes.size() - offset));
    if (own.size() > kMaxWeightBytes) refuse("its data is past the limit of {} MiB", kMaxWeightBytes >> 20);
    return own;
  }

  std::string folder_;
  std::map<std::string, storage::MappedFile> files_;
};

Attribute read_attribute(AttributeProto& proto, TensorReader& reader) {
  using enum Attribute::Form;
  switch (proto.type()) {
    case AttributeProto::INT:
      return {integer, {{}, Kind::integer, {}, {static_cast<double>(proto.i())}}};
    case AttributeProto::INTS:
      return {integers, {{proto.ints_size()}, Kind::integer, {}, {proto.ints().begin(), proto.ints().end()}}};
    case AttributeProto::FLOAT:
      return {real, {{}, Kind::real, {proto.f()}}};
    case AttributeProto::FLOATS:
      return {reals, {{proto.floats_size()}, Kind::real, {proto.floats().begin(), proto.floats().end()}}};
    case AttributeProto::STRING:
      return {.form = text, .text = proto.s()};
    case AttributeProto::TENSOR:
      reader.embed(*proto.mutable_t());
      return {tensor, reader.read(proto.t())};
    default:
      return {};
  }
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

NodeSpec read_node(::onnx::NodeProto& proto, TensorReader& reader) {
  NodeSpec node{.type = is_standard(proto.domain()) ? proto.op_type() : proto.domain() + "." + proto.op_type(),
                .inputs = {proto.input().begin(), proto.input().end()},
                .outputs = {proto.output().begin(), proto.output().end()},
                .name = proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name()};
  for (AttributeProto& attribute : *proto.mutable_attribute()) {
    node.attributes[attribute.name()] = read_attribute(attribute, reader);
  }
  return node;
}

Port read_port(const ::onnx::ValueInfoProto& info) {
  Port port{info.name()};
  if (!info.type().tensor_type().has_shape()) return port;
  port.shape.emplace();
  for (const auto& axis : info.type().tensor_type().shape().dim()) {
    port.shape->push_back(axis.dim_value() > 0 ? axis.dim_value() : kFreeExtent);
  }
  return port;
}

template <typename Work>
void naming(const std::string& path, const std::string& part, const Work& work) {
  try {
    work();
  } catch (const InputError& error) {
    refuse("{}: {}: {}", path, part, error.what());
  }
}

/// We choose these modes by our own phase; other runtimes obey the file.
void set_for_inference(::onnx::NodeProto& node) {
  while (node.op_type() == "Dropout" && node.input_size() > 2) node.mutable_input()->RemoveLast();
  if (node.op_type() != "BatchNormalization") return;
  while (node.output_size() > 1) node.mutable_output()->RemoveLast();
  for (AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.name() == "training_mode") attribute.set_i(0);
  }
}

void write_array(const Array& array, TensorProto& tensor) {
  tensor.mutable_dims()->Add(array.shape.begin(), array.shape.end());
  tensor.set_data_type(array.is_float32() ? TensorProto::FLOAT : TensorProto::INT64);
  if (array.is_float32()) tensor.set_raw_data(array.floats.data(), array.floats.size() * sizeof(float));
  for (const double value : array.others) tensor.add_int64_data(static_cast<std::int64_t>(value));
}

void write_attribute(const Attribute& attribute, AttributeProto& proto) {
  if (attribute.form == Attribute::Form::real) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(attribute.array.floats.at(0));
  } else if (attribute.form == Attribute::Form::integer) {
    proto.set_type(AttributeProto::INT);
    proto.set_i(static_cast<std::int64_t>(attribute.array.others.at(0)));
  } else {
    expect(attribute.form == Attribute::Form::integers, "only numbers are written");
    proto.set_type(AttributeProto::INTS);
    for (const double value : attribute.array.others) proto.add_ints(static_cast<std::int64_t>(value));
  }
}

void write_port(const Port& port, ::onnx::ValueInfoProto& info) {
  info.set_name(port.name);
  auto& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(TensorProto::FLOAT);
  auto& shape = *type.mutable_shape();
  for (const std::int64_t extent : port.shape.value()) {
    extent == kFreeExtent ? shape.add_dim()->set_dim_param("batch") : shape.add_dim()->set_dim_value(extent);
  }
}

}  // namespace

Kind kind_of(std::int64_t element_type) {
  switch (element_type) {
    case TensorProto::FLOAT:
    case TensorProto::DOUBLE:
      return Kind::real;
    case TensorProto::BOOL:
      return Kind::boolean;
    case TensorProto::INT8:
    case TensorProto::UINT8:
    case TensorProto::INT16:
    case TensorProto::UINT16:
    case TensorProto::INT32:
    case TensorProto::UINT32:
    case TensorProto::INT64:
    case TensorProto::UINT64:
      return Kind::integer;
    default:
      refuse("the element type {} is not supported: export the model in float32",
             std::in_range<int>(element_type) ? TensorProto::DataType_Name(static_cast<int>(element_type)) : "");
  }
}

File read_file(const std::string& path) {
  ModelProto model;
  if (!parse(path, model) || model.graph().output_size() == 0) {
    refuse("{}: is not an ONNX model, or is damaged or cut short", path);
  }
  auto& graph = *model.mutable_graph();
  if (graph.node_size() > kMaxNodes) refuse("{}: is past the limit of {} nodes", path, kMaxNodes);
  File file{.name = graph.name(), .producer = model.producer_name()};
  for (const auto& set : model.opset_import()) {
    if (is_standard(set.domain())) file.opset = set.version();
  }
  for (const auto& note : graph.metadata_props()) file.notes[note.key()] = note.value();
  for (const auto& note : model.metadata_props()) file.notes[note.key()] = note.value();

  TensorReader reader(path);
  std::size_t weight_bytes = 0;
  for (TensorProto& tensor : *graph.mutable_initializer()) {
    naming(path, tensor.name(), [&] {
      const auto [array, is_new] = file.initializers.try_emplace(tensor.name(), reader.read(tensor));
      if (!is_new) refuse("two initializers have this name");
      weight_bytes += array->second.floats.size() * sizeof(float) + array->second.others.size() * sizeof(double);
      if (weight_bytes > kMaxWeightBytes) refuse("the weights are past the limit of {} MiB", kMaxWeightBytes >> 20);
      reader.embed(tensor);
      if (!array->second.is_float32()) return;
      tensor.clear_float_data();
      const std::unique_ptr<std::string> freed(tensor.release_raw_data());
    });
  }
  for (auto& node : *graph.mutable_node()) {
    naming(path, node.name(), [&] { file.nodes.push_back(read_node(node, reader)); });
    set_for_inference(node);
  }
  for (const auto& info : graph.input()) {
    if (file.initializers.contains(info.name())) continue;
    Port& input = file.inputs.emplace_back(read_port(info));
    naming(path, input.name, [&] { input.kind = kind_of(info.type().tensor_type().elem_type()); });
  }
  for (const auto& info : graph.output()) file.outputs.push_back(read_port(info));
  file.skeleton = std::make_shared<const std::string>(model.SerializeAsString());
  return file;
}

Array read_array(const std::string& path) {
  TensorProto tensor;
  if (!parse(path, tensor)) refuse("{}: is not an ONNX tensor", path);
  return TensorReader(path).read(tensor);
}

std::string with_weights(const File& file, const std::map<std::string, std::span<const float>>& weights) {
  ModelProto model;
  expect(model.ParseFromString(*file.skeleton), "we can read what we wrote");
  for (TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    const auto replaced = weights.find(tensor.name());
    const std::span<const float> values =
        replaced != weights.end() ? replaced->second : file.initializers.at(tensor.name()).floats;
    if (!values.empty()) tensor.set_raw_data(values.data(), values.size_bytes());
  }
  return model.SerializeAsString();
}

std::string serialize(const File& file) {
  constexpr int kFormatVersion = 8;  // the one that came with opset 18
  ModelProto model;
  model.set_ir_version(kFormatVersion);
  model.set_producer_name(file.producer);
  model.add_opset_import()->set_version(file.opset);
  for (const auto& [key, value] : file.notes) {
    auto& note = *model.add_metadata_props();
    note.set_key(key);
    note.set_value(value);
  }
  auto& graph = *model.mutable_graph();
  graph.set_name(file.name);
  for (const Port& port : file.inputs) write_port(port, *graph.add_input());
  for (const Port& port : file.outputs) write_port(port, *graph.add_output());
  for (const auto& [name, array] : file.initializers) {
    TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(name);
    write_array(array, tensor);
  }
  for (const NodeSpec& node : file.nodes) {
    auto& proto = *graph.add_node();
    proto.set_name(node.name);
    proto.set_op_type(node.type);
    proto.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
    proto.mutable_output()->Add(node.outputs.begin(), node.outputs.end());
    for (const auto& [name, attribute] : node.attributes) {
      AttributeProto& written = *proto.add_attribute();
      written.set_name(name);
      write_attribute(attribute, written);
    }
  }
  if (model.ByteSizeLong() > kMaxFileBytes) refuse("the model is past the limit of 2 GiB for an ONNX file");
  return model.SerializeAsString();
}

}  // namespace windlass::onnx
