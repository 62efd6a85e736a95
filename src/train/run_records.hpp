#pragma once

// The contents of the JSON files in a run's folder.

#include <string>

#include "train/run_folder.hpp"

namespace windlass {

std::string cluster_text(const JobLayout& layout);
std::string metrics_line(const Status& status, double seconds);
std::string metrics_line(std::int64_t step, const Scores& validation, double seconds);
std::string best_text(const BestScore& best);
std::string summary_text(const Summary& summary, const std::optional<BestScore>& best);

/// Each refuses a damaged file by name.
BestScore read_best(const std::string& location);
FolderContents::Finish read_finish(const std::string& summary_location);

/// The whole lines up to `step`. That step's validation stays only if `with_validation`.
std::string metrics_up_to(std::string_view text, std::int64_t step, bool with_validation);

}  // namespace windlass
