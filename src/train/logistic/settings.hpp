#pragma once

#include "data/sparse_text.hpp"
#include "optim/sparse_rule.hpp"
#include "train/run_settings.hpp"

namespace windlass {

struct LogisticSettings {
  RunSettings run;
  SparseRule rule;
  std::uint64_t sample_checksum = 0;  // of some rows from all over the data
};

/// Refuses options that are for nets.
void check_logistic_options(const TrainOptions& options);

/// The defaults follow the data alone, and never the layout.
LogisticSettings choose_logistic_settings(const TrainOptions& options, const SparseText& text, int workers);

std::string to_string(const SparseRule& rule);

/// Of some evenly spaced rows.
std::uint64_t sample_checksum(const SparseText& text);

}  // namespace windlass
