#pragma once

#include <cstdint>

namespace windlass::cpu {

/// Writes the transpose of a `rows` x `columns` matrix. Steps are between rows, in floats.
void transpose(const float* from, std::int64_t from_step, std::int64_t rows, std::int64_t columns, float* to,
               std::int64_t to_step);

}  // namespace windlass::cpu
