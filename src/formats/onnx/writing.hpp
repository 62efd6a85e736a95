#pragma once

#include <string>
#include <vector>

#include "formats/model.hpp"

namespace windlass::onnx {

/// Any model's bound test phase as an ONNX file, for any batch size, that gives the blobs called `outputs`.
std::string write_test_phase(const Model& model, const Arenas& arenas, const std::vector<std::string>& outputs);

}  // namespace windlass::onnx
