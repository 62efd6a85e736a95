// The layers that bring data into a net.

#include "formats/caffe/source_layers.hpp"

#include <algorithm>
#include <map>

#include "formats/caffe/net_definition.hpp"

namespace windlass::caffe {
namespace {

constexpr std::size_t kMaxAxes = 32;

void check_wiring(const Block& layer) {
  const auto type = layer.text("type");
  if (!layer.has("top")) layer.refuse_at("top", "a {} layer needs a top", type);
  for (const char* field : {"bottom", "param", "loss_weight", "propagate_down"}) {
    if (layer.has(field)) layer.refuse_at(field, "a {} layer takes no {}", type, field);
  }
  if (layer.has("transform_param") && (!reads_data(type) || type == "HDF5Data" || type == "CoSData")) {
    layer.refuse_at("transform_param", "a {} layer takes no transform_param; a Data layer does, and reads HDF5 too",
                    type);
  }
}

ImageSteps image_steps(const Block& transform, Phase phase) {
  if (transform.flag("force_color") && transform.flag("force_gray")) {
    transform.refuse_at("force_gray", "give either force_color or force_gray");
  }
  const float area = transform.real("min_crop_area");
  if (area < 0 || area > 1) transform.refuse_at("min_crop_area", "min_crop_area is a share, from 0 to 1");
  for (const char* field : {"crop_padding", "min_crop_area"}) {
    if (transform.has(field) && transform.integer("crop_size") == 0)
      transform.refuse_at(field, "{} needs a crop_size", field);
  }
  return for_phase({.channels = transform.flag("force_color")  ? 3
                                : transform.flag("force_gray") ? 1
                                                               : 0,
                    .shorter_side = transform.integer("resize_shorter"),
                    .crop = transform.integer("crop_size"),
                    .padding = transform.integer("crop_padding"),
                    .least_area = area,
                    .mean_image = transform.has("mean_file")},
                   phase);
}

void read_named_fields(const Block& layer, const Block& /*options*/, Source& source) {
  source.data.fields = layer.all<std::string>("top");
}

void read_images_and_labels(const Block& layer, const Block& /*options*/, Source& source) {
  if (source.tops.size() > 2)
    layer.refuse_at("top", "a {} layer has two tops at most: the data and the label", source.type);
  source.data.fields = {"data", "label"};
  source.data.fields.resize(source.tops.size());
  source.data.images = image_steps(layer.child("transform_param"), source.phase);
  source.tops[0].is_image = true;
  source.tops[0].transform = layer.given<Block>("transform_param");
}

void read_records(const Block& layer, const Block& options, Source& source) {
  read_images_and_labels(layer, options, source);
  if (options.flag("force_encoded_color")) source.data.images.channels = 3;
}

void read_image_list(const Block& layer, const Block& options, Source& source) {
  read_images_and_labels(layer, options, source);
  ImageSteps& images = source.data.images;
  if (images.channels == 0) images.channels = options.flag("is_color") ? 3 : 1;
  if (options.has("is_color") && options.flag("is_color") != (images.channels == 3))
    options.refuse_at("is_color", "is_color contradicts force_color or force_gray");
  images.height = options.integer("new_height");
  images.width = options.integer("new_width");
  if ((images.height == 0) != (images.width == 0))
    options.refuse_at({}, "give both new_height and new_width, or neither");
  if (images.height > 0 && images.shorter_side > 0)
    options.refuse_at("new_height", "give either new_height or resize_shorter");
  source.data.image_list = true;
  source.data.image_root = locate(options.text("root_folder"), layer.file());
}

void read_windows(const Block& layer, const Block& options, Source& source) {
  read_images_and_labels(layer, options, source);
  source.data.images.height = source.data.images.width = source.data.images.crop;
  source.data.unreadable =
      "WindowData's window files are not read; save each window as an image, and `windlass convert` those";
}

std::string unreadable_class(const Block& layer) {
  const auto name = layer.text("source_class");
  if (name.empty() || name.ends_with(".LMDB")) return "";
  if (name.ends_with(".SeqImageDataSource")) {
    return "Hadoop sequence files are not read; make an LMDB of the original images with `windlass convert`";
  }
  return fmt::format(
      "{} are not read; write each column to an HDF5 dataset of its name, or `windlass convert` the images",
      name.find("DataFrame") != std::string::npos ? "Spark DataFrames" : "sources of the class " + name);
}

void read_memory(const Block& layer, const Block& options, Source& source) {
  read_images_and_labels(layer, options, source);
  const Shape image{options.at_least(1, "channels"), options.at_least(1, "height"), options.at_least(1, "width")};
  source.data.unreadable = unreadable_class(layer);
  ImageSteps& images = source.data.images;
  if (image[0] == 1 || image[0] == 3) images.channels = image[0];
  if (images.crop > 0) return;  // the declared size may then be the crop's or the image's
  images.height = image[1];
  images.width = image[2];
  source.data.declared = {{"data", image}, {"label", {}}};
  source.data.declared.resize(source.tops.size());
}

void read_columns(const Block& layer, const Block& options, Source& source) {
  const auto columns = options.all<Block>("top");
  if (columns.size() != source.tops.size()) options.refuse_at("top", "describe each of the layer's tops once");
  source.data.unreadable = unreadable_class(layer);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Block& column = columns[i];
    const bool is_image = column.text("type").find("IMAGE") != std::string::npos;
    source.data.fields.push_back(column.text("name"));
    source.tops[i] = {source.tops[i].name, is_image, column.given<Block>("transform_param"), column.flag("transpose")};
    const Block transform = column.child("transform_param");
    if (i == 0 && is_image) {
      source.data.images = image_steps(transform, source.phase);
      continue;
    }
    for (const char* field : {"force_color", "force_gray", "resize_shorter", "crop_padding", "min_crop_area"}) {
      if (transform.has(field)) transform.refuse_at(field, "{} is only for an image that is the first top", field);
    }
  }
}

struct SourceType {
  const char* options;
  void (*read)(const Block& layer, const Block& options, Source& source);
};

const std::map<std::string, SourceType>& source_types() {
  static const std::map<std::string, SourceType> kTypes{{"Data", {"data_param", read_records}},
                                                        {"HDF5Data", {"hdf5_data_param", read_named_fields}},
                                                        {"ImageData", {"image_data_param", read_image_list}},
                                                        {"WindowData", {"window_data_param", read_windows}},
                                                        {"MemoryData", {"memory_data_param", read_memory}},
                                                        {"CoSData", {"cos_data_param", read_columns}}};
  return kTypes;
}

Source data_layer(const Block& layer, Phase phase) {
  Source source{.name = layer.text("name"), .type = layer.text("type"), .phase = phase_of(layer, phase)};
  const SourceType& type = source_types().at(source.type);
  const Block options = layer.child(type.options);
  for (const auto& top : layer.all<std::string>("top")) source.tops.push_back({top});
  type.read(layer, options, source);
  source.data.place = layer.place();
  source.data.path = locate(options.text("source"), layer.file());
  if (source.data.unreadable.empty() && source.data.path.starts_with("hdfs:")) {
    source.data.unreadable = "hdfs: sources are not read; copy the data with `hdfs dfs -get`, and give --data";
  }
  source.data.batch = options.at_least(1, "batch_size");
  return source;
}

/// One shape stands for all.
std::vector<Shape> one_for_each(const Block& block, const char* names_field, std::vector<Shape> shapes) {
  const auto names = block.all<std::string>(names_field);
  if (shapes.size() == 1) shapes.resize(names.size(), Shape(shapes.front()));
  if (shapes.size() != names.size()) {
    block.refuse_at(names_field, "{} inputs have {} shapes", names.size(), shapes.size());
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (shapes[i].empty() || shapes[i].size() > kMaxAxes || std::ranges::min(shapes[i]) < 1) {
      block.refuse_at(names_field, "the shape of {} needs 1 to {} positive extents", names[i], kMaxAxes);
    }
  }
  return shapes;
}

/// Adds inputs of these shapes, each starting with the batch, to `source`.
void declare(Source& source, const Block& block, const char* names_field, const std::vector<Shape>& given) {
  NetSource& inputs = source.data;
  const auto names = block.all<std::string>(names_field);
  const auto shapes = one_for_each(block, names_field, given);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Shape& shape = shapes[i];
    if (inputs.fields.empty()) inputs = {.place = block.place(names_field), .batch = shape[0]};
    if (shape[0] != inputs.batch) {
      block.refuse_at(names_field, "{} has a batch of {}, but {} has {}", names[i], shape[0], inputs.fields[0],
                      inputs.batch);
    }
    inputs.fields.push_back(names[i]);
    inputs.declared.push_back({names[i], Shape(shape.begin() + 1, shape.end())});
    source.tops.push_back({names[i]});
  }
}

std::vector<Shape> shapes_in(const Block& block, const char* field) {
  std::vector<Shape> shapes;
  for (const Block& shape : block.all<Block>(field)) shapes.push_back(shape.all<std::int64_t>("dim"));
  return shapes;
}

std::vector<Shape> legacy_input_shapes(const Block& net) {
  if (!net.has("input_dim")) return shapes_in(net, "input_shape");
  const Shape extents = net.all<std::int64_t>("input_dim");
  if (net.has("input_shape") || std::ssize(extents) != std::int64_t{4} * net.count("input")) {
    net.refuse_at("input_dim", "each input has either four input_dim or one input_shape");
  }
  std::vector<Shape> shapes;
  for (auto first = extents.begin(); first != extents.end(); first += 4) shapes.emplace_back(first, first + 4);
  return shapes;
}

}  // namespace

bool reads_data(const std::string& type) { return source_types().contains(type); }

ImageSteps for_phase(ImageSteps steps, Phase phase) {
  steps.random_crop = phase == Phase::train;
  if (!steps.random_crop) {
    steps.padding = 0;
    steps.least_area = 0;
  }
  return steps;
}

std::vector<Shape> dummy_shapes(const Block& layer) {
  const Block options = layer.child("dummy_data_param");
  if (options.has("shape")) return one_for_each(layer, "top", shapes_in(options, "shape"));
  std::vector<Shape> shapes(layer.count("top"));
  for (const char* field : {"num", "channels", "height", "width"}) {
    const Shape extents = options.all<std::int64_t>(field);
    if (extents.size() != 1 && extents.size() != shapes.size())
      options.refuse_at(field, "give {} once, or once for each top", field);
    for (std::size_t i = 0; i < shapes.size(); ++i) shapes[i].push_back(extents[i % extents.size()]);
  }
  return one_for_each(layer, "top", shapes);
}

std::vector<Source> read_sources(const Block& net, const std::vector<Block>& layers, Phase phase) {
  std::vector<Source> sources;
  Source inputs{.phase = phase};
  declare(inputs, net, "input", legacy_input_shapes(net));
  for (const Block& layer : layers) {
    check_wiring(layer);
    const auto type = layer.text("type");
    if (reads_data(type)) {
      sources.push_back(data_layer(layer, phase));
    } else {
      declare(inputs, layer, "top",
              type == "Input" ? shapes_in(layer.child("input_param"), "shape") : dummy_shapes(layer));
    }
  }
  if (!inputs.tops.empty()) sources.push_back(inputs);
  for (const Source& source : sources) {
    const NetSource& first = sources.front().data;
    if (source.data.batch != first.batch) {
      refuse("{}: the batch is {}, but it is {} at {}", source.data.place, source.data.batch, first.batch, first.place);
    }
  }
  return sources;
}

}  // namespace windlass::caffe
