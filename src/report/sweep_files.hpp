#pragma once

// The files of a sweep's folder. docs/scaling.md describes them.

#include <string>

#include "report/scaling.hpp"

namespace windlass::report {

bool is_sweep(const std::string& folder);

/// sweep.json, sweep.csv, and each chart as an SVG file.
void write_sweep(const std::string& folder, const SweepRecord& sweep);
SweepRecord read_sweep(const std::string& folder);

void write_trial(const std::string& location, const Trial& trial);
Trial read_trial(const std::string& location);

}  // namespace windlass::report
