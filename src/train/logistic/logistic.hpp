#pragma once

#include <memory>
#include <string_view>

#include "train/trained_model.hpp"
#include "train/trainee.hpp"

namespace windlass {

/// What `--net` calls sparse logistic regression.
inline constexpr std::string_view kLogisticNet = "logistic";
inline constexpr std::int64_t kLargestLogisticBatch = 1024;  // by default

std::unique_ptr<Trainee> make_logistic_trainee(const TrainingSite& site);

/// Refuses the options that only the logistic model has.
void refuse_logistic_options(const TrainOptions& options);

/// By `--net`, or by what the run or the weights that the options name hold.
bool names_logistic_model(const TestOptions& options);

std::unique_ptr<TrainedModel> open_logistic_model(const TestOptions& options, Cluster& cluster, const Machine& machine);

}  // namespace windlass
