#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/model.hpp"
#include "optim/settings.hpp"

namespace windlass {

/// What a Caffe solver file asks for. No count is negative, and 0 for an interval means never.
struct Solver {
  ModelSpec model;                   // the paths are empty if the file names no net
  std::vector<std::string> weights;  // to load in this order, ready to open
  OptimizerSettings optimizer;       // `schedule.total_steps` is max_iter
  std::int64_t max_iter = 0;
  std::int64_t iter_size = 1;  // a step's gradient is the mean over this many of the net's batches
  std::int64_t test_interval = 0;
  std::int64_t test_iter = 0;  // the batches in one test; 0 if the file asks for no test
  bool test_initialization = true;
  std::int64_t display = 0;
  std::int64_t average_loss = 1;
  std::int64_t snapshot = 0;
  std::string snapshot_prefix;
  bool snapshot_after_train = true;
  bool snapshot_as_hdf5 = false;
  std::optional<std::uint64_t> random_seed;
};

/// Refuses a bad or unsupported field with its line.
Solver read_solver(const std::string& path);

}  // namespace windlass
