#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "formats/onnx/file.hpp"
#include "graph/net.hpp"

namespace windlass::onnx {

/// One `--loss`.
struct Loss {
  enum class Kind : std::uint8_t { cross_entropy, bce, mse, l1, output };
  Kind kind = Kind::output;
  std::string output;

  /// All but `output` compare the output with a field of the data, which has the output's name.
  bool has_target() const { return kind != Kind::output; }
};

/// Refuses a word that is no loss, and an output that the file lacks.
Loss parse_loss(const std::string& text, const File& file);

/// Refuses a name that is not among the file's outputs. `flag` starts the message.
void require_output(const std::string& name, const File& file, const std::string& flag);

/// Makes the mean of `values` [batch, ...] a metric of the net.
void add_mean(Net& net, Metric metric, TensorId values);

/// Adds the metric `loss` + suffix and, for classes, `accuracy` + suffix. `target` holds the values of `field`.
void add_comparison(Net& net, Loss::Kind kind, const std::string& suffix, TensorId output, TensorId target,
                    std::size_t field);

}  // namespace windlass::onnx
