#pragma once

#include "formats/model.hpp"

namespace windlass::caffe {

std::unique_ptr<Model> load_model(const ModelSpec& spec, std::uint64_t seed);

}  // namespace windlass::caffe
