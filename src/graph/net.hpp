#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace windlass {

/// Says that a field holds class labels, so that the host can check and count them before a step.
struct LabelField {
  std::size_t field = 0;
  std::int64_t classes = 0;
  std::optional<std::int64_t> ignored_label;
};

/// A number that a net reports, such as a loss or an accuracy. The graph computes its sum over a batch. Its value is
/// the sum over all workers and micro-batches, divided by a count over all of them (or by 1, if that count is 0).
struct Metric {
  enum class Kind : std::uint8_t { loss, accuracy, other };
  std::string name;
  Kind kind = Kind::loss;
  TensorId sum = kAbsent;  // one element
  float loss_weight = 0;   // its share in what training minimises
  std::optional<LabelField> labels;
  bool counts_valid_labels = false;  // the count is that of the labels that are not ignored; otherwise:
  double count_per_sample = 1;
};

/// A value that the user can ask for by name.
struct NamedTensor {
  std::string name;
  TensorId tensor = kAbsent;
  bool is_output = false;  // no layer reads it
};

/// One phase of a model at one batch size: what a front end produces.
struct Net {
  /// The graph's feeds are then the fields in order, each [batch, ...], followed by `positions`.
  Net(std::span<const Field> sample_fields, std::int64_t batch);

  Graph graph;
  std::vector<TensorId> fields;
  TensorId positions = kAbsent;  // i64 [batch]: each sample's place in the global sample stream
  std::vector<Metric> metrics;
  std::vector<NamedTensor> blobs;   // all but the metrics, in order; after in-place layers, the last value
  std::vector<LabelField> indices;  // fields that pick rows of a table
};

}  // namespace windlass
