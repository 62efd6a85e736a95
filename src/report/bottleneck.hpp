#pragma once

#include <string>

#include "report/run_record.hpp"

namespace windlass::report {

/// What held the run back most, and what to try. For a run that has not finished, where it stands.
std::string name_bottleneck(const RunRecord& run);

}  // namespace windlass::report
