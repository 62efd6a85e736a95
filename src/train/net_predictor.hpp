#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "data/schedule.hpp"
#include "formats/model.hpp"
#include "train/phase_data.hpp"
#include "train/predictor.hpp"

namespace windlass {

/// Predicts blobs of a model's test phase, which is bound to `data`. The workers take turns at the batches that one
/// alone would run. The model, the arenas' memory and the back end must outlive the result.
std::unique_ptr<Predictor> make_net_predictor(const Model& model, PredictionData data, const Arenas& arenas,
                                              Backend& backend, std::vector<std::string> features, std::int64_t batch,
                                              WorkerPlace worker);

}  // namespace windlass
