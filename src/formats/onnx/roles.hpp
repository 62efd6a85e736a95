#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "formats/onnx/file.hpp"
#include "graph/parameters.hpp"

namespace windlass::onnx {

/// The note that lists the weights to train, a name on each line. A file without it was not made for training.
inline constexpr const char* kTrainedNote = "windlass.trained";

/// The producer of the files that `windlass export` makes of Caffe nets.
inline constexpr const char* kOwnProducer = "windlass";

/// What training must know of a file beyond its arithmetic.
struct Roles {
  /// In forward order. An initializer that is not here is a constant, and may be folded.
  ParameterTable parameters;
  std::set<std::string> detached;                    // the outputs of Identity nodes that stop gradients
  std::map<std::string, std::int64_t> padding_rows;  // of embeddings: each gets no gradient

  bool is_running(const std::string& name) const;
};

/// Weights that none of the `losses` depends on are frozen. Every node's operator is supported.
Roles find_roles(const File& file, std::span<const std::string> losses);

/// The values from which these are computed, themselves included.
std::set<std::string> needed_for(const File& file, std::span<const std::string> values);

std::vector<std::string> names_of(const std::vector<Port>& ports);

}  // namespace windlass::onnx
