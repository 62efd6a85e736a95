#pragma once

#include <string>
#include <vector>

namespace windlass {

/// What to minimise and to report, for a net that does not say.
struct Objective {
  std::vector<std::string> losses;   // as `--loss` takes them; they are added up
  std::vector<std::string> metrics;  // outputs to average
  bool as_exported = false;          // train an export that was not made for training
  bool only_inspects = false;        // the training phase is wanted even if it could not be trained
};

}  // namespace windlass
