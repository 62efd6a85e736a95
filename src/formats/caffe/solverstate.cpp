#include <limits>

#include "base/fail.hpp"
#include "caffemodel.pb.h"
#include "formats/caffe_snapshot.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

constexpr std::size_t kMaxBytes = std::numeric_limits<int>::max();

std::vector<float> values_of(const caffemodel::Blob& blob) {
  if (blob.double_data().empty()) return {blob.data().begin(), blob.data().end()};
  return {blob.double_data().begin(), blob.double_data().end()};
}

}  // namespace

SolverState read_solverstate(const std::string& location) {
  caffemodel::SolverState stored;
  if (!stored.ParseFromString(storage::read_file(location, kMaxBytes)) || !stored.has_iter()) {
    refuse("{}: this is not a .solverstate file, or it is cut short", storage::public_name(location));
  }
  SolverState state{stored.iter(), stored.current_step(), stored.learned_net()};
  for (const caffemodel::Blob& blob : stored.history()) state.history.push_back({.values = values_of(blob)});
  return state;
}

std::string serialize_solverstate(const SolverState& state) {
  caffemodel::SolverState stored;
  stored.set_iter(state.iter);
  stored.set_learned_net(state.learned_net);
  stored.set_current_step(state.current_step);
  for (const auto& [shape, values] : state.history) {
    caffemodel::Blob& blob = *stored.add_history();
    blob.mutable_shape()->mutable_dim()->Assign(shape.begin(), shape.end());
    blob.mutable_data()->Assign(values.begin(), values.end());
  }
  if (stored.ByteSizeLong() > kMaxBytes) refuse("the solver's history is more than a .solverstate can hold");
  return stored.SerializeAsString();
}

std::vector<SnapshotLayer> layers_of_caffemodel(std::string_view bytes) {
  caffemodel::Net net;
  expect(net.ParseFromString(bytes), "our own .caffemodel parses");
  std::vector<SnapshotLayer> layers;
  for (const caffemodel::Layer& layer : net.layer()) {
    auto& blobs = layers.emplace_back(layer.name()).blobs;
    for (const caffemodel::Blob& blob : layer.blobs()) {
      blobs.push_back({{blob.shape().dim().begin(), blob.shape().dim().end()}, values_of(blob)});
    }
  }
  return layers;
}

}  // namespace windlass
