#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "formats/model.hpp"

namespace windlass::onnx {

/// By its name, in any letter case.
bool is_onnx(const std::string& path);

std::unique_ptr<Model> load_model(const std::string& path, const Objective& objective, std::uint64_t seed);

}  // namespace windlass::onnx
