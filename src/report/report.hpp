#pragma once

#include <string>
#include <vector>

namespace windlass::report {

struct WrittenReport {
  std::string location;
  std::vector<std::string> verdicts;  // a line for each run
};

/// One page about the folders of runs and sweeps. `out` is a file that ends in .html, or a folder for report.html;
/// by default, the first of `folders`.
WrittenReport write_report(const std::vector<std::string>& folders, const std::string& out = "");

}  // namespace windlass::report
