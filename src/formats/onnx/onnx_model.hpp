#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/model.hpp"

namespace windlass::onnx {

/// By its name, in any letter case.
bool is_onnx(const std::string& path);

std::unique_ptr<Model> load_model(const std::string& path, const Objective& objective, std::uint64_t seed);

/// A model without losses, which reads only the inputs that `features` need: any values of the graph, or with none,
/// its outputs. `trained` is the objective that it had, if that is known.
std::unique_ptr<Model> load_for_prediction(const std::string& path, const Objective& trained,
                                           const std::vector<std::string>& features);

/// What a model's first input expects of pictures.
struct ImageInput {
  Shape declared;         // [C, H, W] or [C], as far as the file fixes them
  bool as_caffe = false;  // blue first; else red
  float scale = 1;        // of bytes
};

/// Nothing for a model of another format.
std::optional<ImageInput> image_input(const Model& model);

}  // namespace windlass::onnx
