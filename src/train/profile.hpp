#pragma once

#include <cstdint>
#include <string>

#include "formats/model.hpp"

namespace windlass {

/// Times a bound phase on the CPU, on made-up samples, and gives a table of its kernels.
std::string profile_net(const Model& model, Phase phase, std::int64_t batch, int threads);

}  // namespace windlass
