#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model.hpp"
#include "support/scratch_folder.hpp"
#include "windlass/error.hpp"

namespace windlass::testing {

/// One line: a Data layer with the tops `data` and `label`, and a batch of 4.
inline constexpr std::string_view kData =
    "layer { name: 'in' type: 'Data' top: 'data' top: 'label' data_param { batch_size: 4 } }\n";

inline std::vector<Field> images(Shape shape = {3, 8, 8}, ElementType type = ElementType::f32) {
  return {{"data", std::move(shape), type}, {"label", {}}};
}

/// One line: a layer whose top has the layer's name.
inline std::string layer(std::string_view name, std::string_view type, std::string_view bottom,
                         std::string_view rest = "") {
  return fmt::format("layer {{ name: '{0}' type: '{1}' bottom: '{2}' top: '{0}' {3} }}\n", name, type, bottom, rest);
}

inline std::string dense(std::string_view name, std::string_view bottom, int outputs, std::string_view rest = "") {
  return layer(name, "InnerProduct", bottom, fmt::format("inner_product_param {{ num_output: {} }} {}", outputs, rest));
}

inline std::unique_ptr<Model> load_net(const std::string& path, ModelSpec spec = {}, std::uint64_t seed = 1) {
  spec.use_net(path);
  return load_model(spec, seed);
}

inline std::unique_ptr<Model> bind_phases(std::unique_ptr<Model> model, const std::vector<Field>& fields) {
  model->bind(Phase::train, fields);
  model->bind(Phase::test, fields);
  return model;
}

/// The message of the InputError that `work` raises.
template <typename Work>
std::string refusal(Work work) {
  try {
    work();
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was refused";
}

class NetFiles : public ::testing::Test {
 protected:
  std::unique_ptr<Model> load(std::string_view text, const ModelSpec& spec = {}, std::uint64_t seed = 1) const {
    return load_net(folder_.write("net.prototxt", text), spec, seed);
  }

  /// `layers` after kData, with both phases bound.
  std::unique_ptr<Model> bound(const std::string& layers, const std::vector<Field>& fields = images()) const {
    return bind_phases(load(std::string(kData) + layers), fields);
  }

  ScratchFolder folder_;
};

template <typename Wanted>
std::vector<Wanted> ops_in(const Net& net) {
  std::vector<Wanted> found;
  for (const Node& node : net.graph.nodes) {
    if (const auto* op = std::get_if<Wanted>(&node.op)) found.push_back(*op);
  }
  return found;
}

}  // namespace windlass::testing
