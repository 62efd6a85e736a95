#include "formats/caffe/caffemodel.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "base/fail.hpp"
#include "caffemodel.pb.h"
#include "storage/storage.hpp"

namespace windlass::caffe {
namespace {

using StoredBlobs = google::protobuf::RepeatedPtrField<caffemodel::Blob>;

template <typename Message>
Message read_message(const std::string& path, const char* kind) {
  Message message;
  if (!message.ParseFromString(storage::read_file(path, std::numeric_limits<int>::max()))) {
    refuse("{}: this is not a {} file, or it is cut short", path, kind);
  }
  return message;
}

bool is_legacy(const caffemodel::Blob& blob) {
  return blob.has_num() || blob.has_channels() || blob.has_height() || blob.has_width();
}

Shape shape_of(const caffemodel::Blob& blob) {
  if (is_legacy(blob)) return {blob.num(), blob.channels(), blob.height(), blob.width()};
  return {blob.shape().dim().begin(), blob.shape().dim().end()};
}

Shape without_leading_ones(const Shape& shape) {
  return {std::ranges::find_if(shape, [](std::int64_t extent) { return extent != 1; }), shape.end()};
}

/// Old files pad a shape to four axes with leading ones. `padded` allows that for any file.
void check_blob(const caffemodel::Blob& blob, const Shape& wanted, bool padded, const std::string& place) {
  const Shape stored = shape_of(blob);
  if (padded || is_legacy(blob) ? without_leading_ones(stored) != without_leading_ones(wanted) : stored != wanted) {
    refuse("{} is {}, but the net needs {}", place, to_string(stored), to_string(wanted));
  }
  const int values = blob.double_data().empty() ? blob.data_size() : blob.double_data_size();
  if (values != element_count(wanted)) refuse("{} has {} values for the shape {}", place, values, to_string(stored));
}

void copy_values(const caffemodel::Blob& blob, std::span<float> values) {
  if (blob.double_data().empty()) {
    std::ranges::copy(blob.data(), values.begin());
  } else {
    std::ranges::transform(blob.double_data(), values.begin(), [](double value) { return static_cast<float>(value); });
  }
}

}  // namespace

LoadedWeights load_caffemodel(const std::string& path, const BlobRegistry& registry, const Arenas& arenas) {
  const auto net = read_message<caffemodel::Net>(path, ".caffemodel");
  LoadedWeights report;
  std::map<std::string, const StoredBlobs*> stored;
  const auto collect = [&](const auto& layers) {
    for (const auto& layer : layers) {
      if (layer.blobs().empty()) continue;
      stored[layer.name()] = &layer.blobs();
      if (registry.find(layer.name()) == nullptr) report.not_in_net.push_back(layer.name());
    }
  };
  collect(net.layers());
  collect(net.layer());

  std::vector<std::pair<const caffemodel::Blob*, const Parameter*>> copies;
  for (const LayerBlobs& layer : registry.layers) {
    const auto found = stored.find(layer.name);
    (found == stored.end() ? report.not_in_file : report.loaded).push_back(layer.name);
    if (found == stored.end()) continue;
    const StoredBlobs& blobs = *found->second;
    if (blobs.size() != std::ssize(layer.blobs)) {
      refuse("{}: {}: the file has {} blobs, but the net needs {}", path, layer.name, blobs.size(), layer.blobs.size());
    }
    for (int i = 0; i < blobs.size(); ++i) {
      check_blob(blobs[i], layer.blobs[i].shape, false, fmt::format("{}: {}: blob {}", path, layer.name, i));
      copies.emplace_back(&blobs[i], registry.table.find(layer.blobs[i].parameter));
    }
  }
  if (report.loaded.empty() && !registry.layers.empty()) {
    refuse("{}: it has weights for none of the net's layers, such as {}", path, registry.layers.front().name);
  }
  for (const auto& [blob, parameter] : copies) copy_values(*blob, arenas.values_of(*parameter));
  return report;
}

std::string serialize_caffemodel(const std::string& net_name, const BlobRegistry& registry, const Arenas& arenas) {
  caffemodel::Net net;
  net.set_name(net_name);
  for (const LayerBlobs& layer : registry.layers) {
    caffemodel::Layer& saved = *net.add_layer();
    saved.set_name(layer.name);
    saved.set_type(layer.type);
    saved.mutable_bottom()->Assign(layer.bottoms.begin(), layer.bottoms.end());
    saved.mutable_top()->Assign(layer.tops.begin(), layer.tops.end());
    for (const auto& [parameter, shape] : layer.blobs) {
      const auto values = arenas.values_of(*registry.table.find(parameter));
      caffemodel::Blob& blob = *saved.add_blobs();
      blob.mutable_shape()->mutable_dim()->Assign(shape.begin(), shape.end());
      blob.mutable_data()->Assign(values.begin(), values.end());
    }
  }
  std::string bytes;
  expect(net.SerializeToString(&bytes), "a bound net fits a .caffemodel");
  return bytes;
}

std::vector<float> read_mean(const std::string& path, const Shape& sample) {
  const auto blob = read_message<caffemodel::Blob>(path, "mean (.binaryproto)");
  check_blob(blob, sample, true, path + ": the mean");
  std::vector<float> values(element_count(sample));
  copy_values(blob, values);
  return values;
}

}  // namespace windlass::caffe
