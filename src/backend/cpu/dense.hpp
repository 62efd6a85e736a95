#pragma once

#include <optional>

#include "backend/cpu/kernel.hpp"

namespace windlass::cpu {

/// A kernel for the three products of a dense layer at a modest batch, or nothing for any other MatMul.
/// A general library spends much of such a product rearranging the large matrix; these rearrange only the thin ones.
std::optional<Kernel> dense_kernel(const Site& site);

}  // namespace windlass::cpu
