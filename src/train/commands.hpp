#pragma once

#include <string>
#include <vector>

#include "formats/model.hpp"
#include "train/options.hpp"

namespace windlass {

/// Each joins the job of ranks, prints its results or its error, and returns the exit status.
int run_train(const TrainOptions& options);
int run_test(const TestOptions& options);
int run_predict(const PredictOptions& options);

/// What a training calls its model, and the samples that one worker takes in a step. Reads no data.
struct NetOutline {
  std::string name;
  std::int64_t batch = 1;
  std::vector<std::string> files;  // its solver and net
};
NetOutline outline_net(const NetOptions& options);

/// A table of one phase's layers, for people; or, given threads, of its kernels' times on the CPU. Starts no MPI.
std::string describe_net(const NetOptions& options, Phase phase, std::optional<int> profile_threads = std::nullopt);

}  // namespace windlass
