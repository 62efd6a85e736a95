#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "windlass/choices.hpp"

namespace windlass::sweep {

/// What is left open is as the run had it.
struct EstimateOptions {
  std::string run;
  std::vector<int> workers;  // by default 1, 2, 4, ... 1,024
  std::optional<int> workers_per_node;
  std::optional<std::int64_t> batch;
  std::optional<std::int64_t> global_batch;
  std::optional<SyncMode> mode;  // without this and servers, the recommended ones
  int servers = 0;

  std::optional<double> rate;  // of one worker, in samples a second
  std::optional<double> unevenness;
  std::optional<bool> on_gpu;
  std::optional<double> gigabits;
  std::optional<double> microseconds;
  std::optional<bool> on_sockets;

  bool as_json = false;
  std::string plot;  // an SVG file to write
};

/// The cost model's predictions, as a table for people or as JSON.
std::string estimate(const EstimateOptions& options);

}  // namespace windlass::sweep
