// A data layer's transform_param.

#include "formats/caffe/caffemodel.hpp"
#include "formats/caffe/layer.hpp"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass::caffe {
namespace {

std::string saved_mean_name(const Block& transform) { return "mean_file " + transform.text("mean_file"); }

/// Stands in for a file that is not there, as a layer of its own with one frozen blob.
TensorId saved_mean(const Layer& layer, const Block& transform, const std::string& name, const Shape& sample,
                    std::size_t field) {
  BlobRegistry& registry = layer.assembly.registry;
  if (registry.find(name) == nullptr) {
    registry.table.add({name, sample, Parameter::Kind::frozen});
    registry.add({.name = name, .type = "Parameter", .blobs = {{name, sample}}});
    AbsentMean& absent =
        registry.absent_means.emplace_back(transform.place("mean_file"), transform.text("mean_file"), name, name);
    if (layer.assembly.phase == Phase::train) absent.training_field = field;
  }
  const Parameter& mean = *registry.table.find(name);
  if (mean.shape != sample) {
    transform.refuse_at("mean_file", "the mean of the training images is {}, but these are {}", to_string(mean.shape),
                        to_string(sample));
  }
  return layer.graph().parameter(mean);
}

/// Images that their reader has cropped already take the middle of a larger mean.
TensorId stored_mean(const Layer& layer, const std::string& path, const Shape& sample, std::int64_t crop) {
  const BlobFile file = read_blob_file(path, "mean");
  Shape whole = sample;
  if (const Shape& stored = file.blob.shape;
      sample.size() == 3 && sample[1] == crop && sample[2] == crop && stored.size() >= 2) {
    whole = {sample[0], std::max(stored.rbegin()[1], crop), std::max(stored.back(), crop)};
  }
  const std::vector<float> values = file.values(whole);
  if (whole == sample) return layer.graph().constant(sample, values);
  std::vector<float> middle;
  for (std::int64_t row = 0; row < sample[0] * crop; ++row) {
    const auto first = values.begin() + (row / crop * whole[1] + (whole[1] - crop) / 2 + row % crop) * whole[2] +
                       (whole[2] - crop) / 2;
    middle.insert(middle.end(), first, first + crop);
  }
  return layer.graph().constant(sample, middle);
}

TensorId mean_of(const Layer& layer, const Block& transform, TensorId feed) {
  const Shape batch = layer.shape(feed);
  const Shape sample(batch.begin() + 1, batch.end());
  if (transform.has("mean_file")) {
    if (transform.has("mean_value")) transform.refuse_at("mean_value", "give either mean_file or mean_value");
    const std::string path = locate(transform.text("mean_file"), transform.file());
    const std::string name = saved_mean_name(transform);
    if (layer.assembly.registry.find(name) != nullptr || !storage::exists(path)) {
      return saved_mean(layer, transform, name, sample, *layer.field_behind(feed));
    }
    return stored_mean(layer, path, sample, transform.integer("crop_size"));
  }
  auto values = transform.all<float>("mean_value");
  if (values.empty()) return kAbsent;
  const auto channels = sample.empty() ? 1 : sample[0];
  if (values.size() == 1) values.resize(channels, float{values.front()});
  if (std::ssize(values) != channels) {
    transform.refuse_at("mean_value", "{} mean values do not fit {} channels", values.size(), channels);
  }
  return layer.graph().constant(sample.empty() ? Shape{} : Shape{channels}, values);
}

}  // namespace

std::string describe_mean(const Block& transform, const BlobRegistry& registry) {
  if (registry.find(saved_mean_name(transform)) != nullptr) return "not from a file";
  const storage::MappedFile file(storage::fetch(locate(transform.text("mean_file"), transform.file())));
  return fmt::format("a file with the checksum {:016x}", RandomKey{}.fork(file.bytes()).bits);
}

TensorId preprocess(const Layer& layer, TensorId feed, const std::optional<Block>& transform) {
  const TensorId positions = layer.assembly.net.positions;
  if (!transform) {
    return layer.graph()[feed].type == ElementType::f32 ? feed : layer.apply(op::Preprocess{}, {feed, positions});
  }
  op::Preprocess steps{.mirror = transform->flag("mirror"), .scale = transform->real("scale"), .key = layer.key};
  if (const auto crop = transform->integer("crop_size"); crop > 0) {
    steps.crop = {crop, crop};
    steps.random_crop = layer.phase == Phase::train;
  }
  return layer.apply(steps, {feed, positions, mean_of(layer, *transform, feed)});
}

}  // namespace windlass::caffe
