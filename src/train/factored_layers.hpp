#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backend/backend.hpp"
#include "ps/factor_table.hpp"

namespace windlass {

class NetRunner;

/// The dense layers of a plan for training on `rows` samples, from the last.
std::vector<FactoredMatrix> factorable_matrices(const Plan& plan, std::int64_t rows);

/// Up to this global batch, its factors take under half the bytes of its gradient and weights.
std::int64_t largest_factored_batch(const FactoredMatrix& matrix);

/// The layers that send factors in an allreduce between hosts on CPUs. `share` is the largest worker's batch.
std::vector<FactoredMatrix> choose_factored(const NetRunner& runner, std::int64_t global_batch, std::int64_t share);

/// A worker's part in exchanging factors: it hands over its own, and multiplies everyone's.
class FactoredLayers {
 public:
  /// Everything that it is given must outlive it.
  FactoredLayers(const WireSettings& wire, FactorTable& table, Backend& backend, std::span<float> gradients);

  /// As a run on the worker's samples from `first_row` on finishes the gradients from `from` on. The program's results
  /// from `first_result` on are the factors.
  void take(Program& program, std::size_t first_result, std::int64_t first_row, std::int64_t from);

 private:
  const WireSettings& wire_;
  FactorTable& table_;
  std::vector<std::unique_ptr<Program>> products_;
  std::size_t taken_ = 0;  // in this run
};

}  // namespace windlass
