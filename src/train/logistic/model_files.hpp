#pragma once

#include <string>

#include "checkpoint/checkpoint.hpp"
#include "sync/sparse_weights.hpp"

namespace windlass {

/// In a run's folder.
inline constexpr const char* kModelFolder = "model";

/// For one worker. Saves the weights that are not zero, as a table of width 1.
void save_model(const SparseWeights& model, std::int64_t steps_done, const std::string& folder);

/// Whether a folder is a saved model or a checkpoint of one, or a run's folder that has either.
bool holds_logistic_model(const std::string& location);

/// Opens such a folder and verifies it. A run's is its final model, or else its newest intact checkpoint.
Checkpoint open_model(const std::string& location);

/// For one worker, before the first step. Each owner reads its own weights.
void start_from(const SparseWeights& model, const Checkpoint& weights);

/// Shows the keys and the weights of what `open_model` gave, some at a time.
void read_weights(const Checkpoint& model, const RowVisitor& visit);

}  // namespace windlass
