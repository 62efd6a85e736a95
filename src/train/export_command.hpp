#pragma once

#include <string>
#include <vector>

#include "train/options.hpp"

namespace windlass {

struct ExportOptions : NetOptions {
  std::string run;  // a run's folder or a checkpoint, which supplies what else is not given
  std::vector<std::string> weights;
  std::vector<std::string> features;
  std::string out;
};

/// Writes a trained net as a new ONNX file. Starts no MPI.
void export_net(ExportOptions options);

}  // namespace windlass
