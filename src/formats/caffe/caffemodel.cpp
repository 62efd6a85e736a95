#include "formats/caffe/caffemodel.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/fail.hpp"
#include "caffemodel.pb.h"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass::caffe {
namespace {

template <typename Message>
std::shared_ptr<const Message> read_message(const std::string& path, const std::string& kind) {
  const auto message = std::make_shared<Message>();
  const storage::MappedFile file(storage::fetch(path));
  if (!std::in_range<int>(file.bytes().size())) refuse("{}: is past the limit of 2 GiB for a {} file", path, kind);
  if (!message->ParseFromArray(file.bytes().data(), static_cast<int>(file.bytes().size()))) {
    refuse("{}: this is not a {} file, or it is cut short", path, kind);
  }
  return message;
}

StoredBlob stored_blob(const std::shared_ptr<const caffemodel::Blob>& blob) {
  StoredBlob stored{.shape = {blob->shape().dim().begin(), blob->shape().dim().end()},
                    .padded = blob->has_num() || blob->has_channels() || blob->has_height() || blob->has_width(),
                    .count = blob->double_data().empty() ? blob->data_size() : blob->double_data_size()};
  if (stored.padded) stored.shape = {blob->num(), blob->channels(), blob->height(), blob->width()};
  stored.read = [blob](std::span<float> values) {
    if (blob->double_data().empty()) {
      std::ranges::copy(blob->data(), values.begin());
    } else {
      std::ranges::transform(blob->double_data(), values.begin(),
                             [](double value) { return static_cast<float>(value); });
    }
  };
  return stored;
}

}  // namespace

std::vector<StoredLayer> read_caffemodel(const std::string& path) {
  const auto net = read_message<caffemodel::Net>(path, ".caffemodel");
  std::vector<StoredLayer> layers;
  const auto collect = [&](const auto& layer) {
    if (layer.blobs().empty()) return;
    auto& blobs = layers.emplace_back(layer.name()).blobs;
    for (const caffemodel::Blob& blob : layer.blobs()) blobs.emplace(blobs.size(), stored_blob({net, &blob}));
  };
  for (const auto& layer : net->layers()) {
    collect(layer.layer());
    collect(layer);
  }
  std::ranges::for_each(net->layer(), collect);
  return layers;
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

std::vector<float> BlobFile::values(const Shape& shape) const {
  blob.check(shape, place);
  std::vector<float> values(blob.count);
  blob.read(values);
  return values;
}

BlobFile read_blob_file(const std::string& path, const std::string& what) {
  BlobFile file{path + ": the " + what, stored_blob(read_message<caffemodel::Blob>(path, what + " (.binaryproto)"))};
  file.blob.padded = true;
  return file;
}

}  // namespace windlass::caffe
