#include "formats/caffe/upgrade.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "base/fail.hpp"
#include "prototxt.pb.h"

namespace windlass::caffe {
namespace {

/// INNER_PRODUCT becomes InnerProduct.
std::string current_type(const std::string& old) {
  static const std::map<std::string, std::string> kIrregular{{"ABSVAL", "AbsVal"},
                                                             {"ARGMAX", "ArgMax"},
                                                             {"BNLL", "BNLL"},
                                                             {"HDF5_DATA", "HDF5Data"},
                                                             {"HDF5_OUTPUT", "HDF5Output"},
                                                             {"LRN", "LRN"},
                                                             {"MVN", "MVN"},
                                                             {"RELU", "ReLU"},
                                                             {"SOFTMAX_LOSS", "SoftmaxWithLoss"},
                                                             {"TANH", "TanH"}};
  if (kIrregular.contains(old)) return kIrregular.at(old);
  std::string type;
  for (std::size_t i = 0; i < old.size(); ++i) {
    if (old[i] != '_') type += i == 0 || old[i - 1] == '_' ? old[i] : static_cast<char>(std::tolower(old[i]));
  }
  return type;
}

void upgrade_layer(const prototxt::V1Layer& old, prototxt::Layer& layer) {
  expect(layer.ParseFromString(old.SerializeAsString()), "the fields that both syntaxes have share their numbers");
  layer.DiscardUnknownFields();
  if (old.has_type()) layer.set_type(current_type(std::string(prototxt::V1Layer::Type_Name(old.type()))));
  const int blobs =
      std::max({old.param_size(), old.blob_share_mode_size(), old.blobs_lr_size(), old.weight_decay_size()});
  for (int i = 0; i < blobs; ++i) {
    prototxt::Param& param = *layer.add_param();
    if (i < old.param_size()) param.set_name(old.param(i));
    if (i < old.blob_share_mode_size()) param.set_share_mode(old.blob_share_mode(i));
    if (i < old.blobs_lr_size()) param.set_lr_mult(old.blobs_lr(i));
    if (i < old.weight_decay_size()) param.set_decay_mult(old.weight_decay(i));
  }
}

template <typename Options>
void move_transforms(const Options& options, prototxt::Layer& layer) {
  if (options.has_scale()) layer.mutable_transform_param()->set_scale(options.scale());
  if (options.has_mean_file()) layer.mutable_transform_param()->set_mean_file(options.mean_file());
  if (options.has_crop_size()) layer.mutable_transform_param()->set_crop_size(options.crop_size());
  if (options.has_mirror()) layer.mutable_transform_param()->set_mirror(options.mirror());
}

}  // namespace

bool upgrade(prototxt::Net& net) {
  const bool is_v1 = net.layer().empty() && std::ranges::none_of(net.layers(), &prototxt::V1Layer::has_layer);
  if (is_v1) {
    for (const prototxt::V1Layer& old : net.layers()) upgrade_layer(old, *net.add_layer());
    net.clear_layers();
  }
  for (prototxt::Layer& layer : *net.mutable_layer()) {
    move_transforms(layer.data_param(), layer);
    move_transforms(layer.image_data_param(), layer);
    move_transforms(layer.window_data_param(), layer);
  }
  return is_v1;
}

}  // namespace windlass::caffe
