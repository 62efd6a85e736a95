#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

/// The bytes of TensorBoard's event files.
namespace windlass::tensorboard {

using Scalars = std::vector<std::pair<std::string, double>>;

/// For a file that begins now. A folder's files are read in the order of their names.
std::string file_name();

/// Begins a file. What earlier files say of `first_step` and later steps no longer counts.
std::string opening(std::int64_t first_step);

std::string record(std::int64_t step, const Scalars& scalars);

}  // namespace windlass::tensorboard
