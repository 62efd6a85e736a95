#pragma once

// The parts of a report's page.

#include <span>

#include "report/markup.hpp"
#include "report/run_record.hpp"
#include "report/scaling.hpp"

namespace windlass::report {

/// The runs side by side, and then each one's ranks.
void add_runs(Element page, std::span<const RunRecord> runs);

void add_sweep(Element page, const SweepRecord& sweep);

/// Hardware and versions.
void add_platform(Element page, const std::map<std::string, std::string>& platform);

}  // namespace windlass::report
