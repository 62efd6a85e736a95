#include "train/phase_data.hpp"

#include <fmt/ranges.h>
#include <omp.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/fail.hpp"
#include "data/field_names.hpp"
#include "data/hdf5_classes.hpp"
#include "data/images/image_dataset.hpp"
#include "data/images/image_list.hpp"
#include "data/red_first.hpp"
#include "formats/onnx/onnx_model.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

constexpr std::string_view kLabel = "label";

/// `flags`, completed by what the net says.
ImageOptions with_steps_of(const NetSource& source, ImageOptions flags) {
  const ImageSteps& steps = source.images;
  if (flags.root.empty()) flags.root = source.image_root;
  if (!flags.resize && flags.shorter_side == 0) {
    if (source.declared.empty()) flags.resize = {steps.height, steps.width};
    flags.shorter_side = steps.shorter_side;
  }
  if (flags.padding == 0) flags.padding = steps.padding;
  if (flags.least_area == 0) flags.least_area = steps.least_area;
  return flags;
}

std::vector<DataSource> sources_to_open(const std::vector<NetSource>& wanted, Phase phase, const DataOption& option) {
  const bool overridden = !option.locations.empty();
  if (overridden && wanted.size() > 1) {
    refuse("{}: the net has several data layers, and {} can replace only one", wanted[1].place, option.flag);
  }
  const ArrayOptions& arrays = option.images.arrays;
  if ((images::reshapes(option.images) || !arrays.patch.empty() || !arrays.flip.empty()) && wanted.size() > 1) {
    refuse("{}: the net has several data layers, and options can resize, crop or flip only one", wanted[1].place);
  }
  std::vector<DataSource> sources;
  for (const NetSource& source : wanted) {
    if (!overridden && !source.unreadable.empty()) refuse("{}: {}", source.place, source.unreadable);
    if (!overridden && source.path.empty()) refuse("{}: names no data: give {}", source.place, option.flag);
    const ImageSteps& steps = source.images;
    DataSource& opened = sources.emplace_back(DataSource{
        .locations = overridden ? option.locations : std::vector{source.path},
        .fields = source.fields,
        .images = with_steps_of(source, sources.empty() ? option.images : ImageOptions{.root = option.images.root}),
        .net = {{steps.crop, steps.crop}, steps.mean_image, steps.channels}});
    if (!source.declared.empty()) opened.net.declared = source.declared.front().shape;
    if (phase == Phase::train) opened.augmentation = RandomKey{option.seed}.fork("images");
  }
  return sources;
}

/// Nothing unless the training data is known, and at hand.
std::optional<bool> trained_on_pictures(const DataOption& option, HostGroup& host) {
  if (option.training.empty() || std::ranges::any_of(option.training, storage::is_remote)) return std::nullopt;
  try {
    return look_for(option.training, host).format != DataFormat::hdf5;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

/// HDF5 is taken as it is stored. Pictures become what torchvision makes of them, unless options say otherwise.
/// Returns the scale that the source's bytes are to get.
float fit_to_onnx(DataSource& source, const NetSource& wanted, const onnx::ImageInput& input, Phase phase,
                  const DataOption& option, HostGroup& host) {
  const DataFiles files = look_for(source.locations, host);
  const bool pictures = files.format != DataFormat::hdf5;
  ImageOptions& images = source.images;
  const bool scales = input.scale != 1 && images.scale.empty();
  if (scales && phase == Phase::test && trained_on_pictures(option, host) == !pictures) {
    refuse(
        "{}: only one of this data and the training data is HDF5, which is taken as it is stored, while pictures "
        "become "
        "red, green and blue from 0 to 1. Give --scale, and --channels for pictures, so that both come out alike",
        name_of(files.paths));
  }
  if (input.declared.size() == 3) source.net.declared = input.declared;
  if (!pictures) {
    apply_fallbacks(source, wanted.fallbacks, files.paths.front());
    return 1;
  }
  const std::int64_t channels = input.declared.empty() ? 0 : input.declared.front();
  const bool colour = channels == 3 || (channels != 1 && files.format == DataFormat::images);
  // A Caffe net takes records in the order in which they are stored.
  const bool as_stored = input.as_caffe && files.format == DataFormat::lmdb && are_red_first(files.paths);
  if (!images.channels && colour) images.channels = input.as_caffe && !as_stored ? Channels::bgr : Channels::rgb;
  if (channels == 1) source.net.channels = 1;
  images.antialias = !input.as_caffe;
  if (!images.mean.empty() && std::ranges::all_of(images.mean, [](float mean) { return mean > 0 && mean < 1; })) {
    refuse(
        "--mean {}: pixels count from 0 to 255 here. For torchvision's Normalize, give 255 x mean, and --scale 1 / "
        "(255 x std)",
        fmt::join(images.mean, ","));
  }
  return scales ? input.scale : 1;
}

/// A phase's sources, ready to open.
struct Sources {
  Sources(const Model& model, Phase phase, const DataOption& option, HostGroup& host);

  std::vector<NetSource> wanted;
  std::vector<DataSource> to_open;
  float scale_of_bytes = 1;
};

PhaseData open(Sources sources, const DataOption& option, HostGroup& host) {
  const auto& wanted = sources.wanted;
  // Whether there are bytes to scale shows only once the data is open.
  ImageOptions last_step;
  if (sources.scale_of_bytes != 1) last_step.mean = std::exchange(sources.to_open.front().images.mean, {});
  ReaderOptions reader = option.reader;
  reader.threads = omp_get_max_threads();
  try {
    auto data = open_dataset(sources.to_open, host, reader);
    if (sources.scale_of_bytes != 1 && data->fields().front().type == ElementType::u8)
      last_step.scale = {sources.scale_of_bytes};
    return {images::normalize(std::move(data), last_step), wanted.front().batch};
  } catch (const InputError& error) {
    if (!option.locations.empty() || wanted.size() > 1) throw;
    refuse("{}: {} ({} replaces this source)", wanted.front().place, error.what(), option.flag);
  }
}

/// What numbers the classes of this data, if anything does.
std::string classes_of(const std::vector<std::string>& training) {
  if (training.size() != 1) return {};
  if (!storage::is_folder(training.front())) return hdf5_class_names(training.front()).empty() ? "" : training.front();
  if (!storage::exists(storage::join(training.front(), "data.mdb"))) return training.front();
  const std::string names = storage::join(training.front(), "classes.txt");
  return storage::exists(names) ? names : "";
}

/// Makes a test source's class folders take the numbers that they have in training. Refuses data that was converted
/// with other numbers.
void align_classes(DataSource& source, const Model& model, const DataOption& option) {
  std::string own;
  std::string& trained = source.images.classes;
  try {
    own = classes_of(source.locations);
    if (!own.empty() && trained.empty()) {
      trained =
          classes_of(option.training.empty() ? std::vector{model.sources(Phase::train).front().path} : option.training);
    }
  } catch (const InputError&) {
    return;  // the net's source for training need not be readable, and the test source's fault is told on opening it
  }
  if (own.empty() || trained.empty() || storage::is_folder(own)) return;
  const auto ours = images::class_names(own);
  const auto theirs = images::class_names(trained);
  std::map<std::string_view, std::size_t> labels;
  for (const std::string& name : theirs) labels.emplace(name, labels.size());
  for (std::size_t label = 0; label < ours.size(); ++label) {
    if (const auto known = labels.find(ours[label]); known == labels.end() || known->second == label) continue;
    refuse("{}: numbers the class {:?} otherwise than {}; convert the images again with --classes {}",
           storage::public_name(source.locations.front()), ours[label], storage::public_name(trained),
           storage::public_name(trained));
  }
}

Sources::Sources(const Model& model, Phase phase, const DataOption& option, HostGroup& host)
    : wanted(model.sources(phase)), to_open(sources_to_open(wanted, phase, option)) {
  if (const auto input = onnx::image_input(model)) {
    scale_of_bytes = fit_to_onnx(to_open.front(), wanted.front(), *input, phase, option, host);
  }
  if (phase == Phase::test) align_classes(to_open.front(), model, option);
}

}  // namespace

std::vector<std::string> training_classes(const Model& model, const DataOption& option) {
  const auto locations =
      option.locations.empty() ? std::vector{model.sources(Phase::train).front().path} : option.locations;
  const std::string names = option.images.classes.empty() ? classes_of(locations) : option.images.classes;
  return names.empty() ? std::vector<std::string>{} : images::class_names(names);
}

PhaseData open_and_bind(Model& model, Phase phase, const DataOption& option, HostGroup& host) {
  PhaseData data = open({model, phase, option, host}, option, host);
  model.bind(phase, data.samples->fields());
  return data;
}

PredictionData open_for_prediction(Model& model, const DataOption& option, HostGroup& host) {
  Sources all(model, Phase::test, option, host);
  std::vector<DataSource>& sources = all.to_open;
  std::size_t net_fields = 0;
  for (const DataSource& source : sources) net_fields += source.fields.size();
  if (auto& names = sources.back().fields; sources.size() == 1) {
    if (names.size() > 1 && names.back() == kLabel) names.pop_back();
    if (std::ranges::count(names, kLabel) == 0) sources.back().optional_label = kLabel;
  }
  PredictionData data{open(all, option, host), net_fields};
  std::vector<Field> fields = data.samples->fields();
  const std::vector<Field>& declared = all.wanted.back().declared;
  fields.resize(net_fields, declared.empty() ? Field{std::string(kLabel)} : declared.back());
  model.bind(Phase::test, fields);
  return data;
}

void bind_alone(Model& model, Phase phase, const DataOption& option) {
  const auto sources = model.sources(phase);
  if (!option.locations.empty() ||
      std::ranges::any_of(sources, [](const auto& source) { return source.declared.empty(); })) {
    open_and_bind(model, phase, option, *solitary_host_group());
    return;
  }
  std::vector<Field> fields;
  for (const auto& source : sources) fields.insert(fields.end(), source.declared.begin(), source.declared.end());
  model.bind(phase, fields);
}

std::vector<std::string> usual_outputs(const Net& net) {
  std::vector<std::string> names;
  for (const NamedTensor& blob : net.blobs) {
    if (blob.is_output && blob.name != "label") names.push_back(blob.name);
  }
  if (names.empty()) names.push_back(net.blobs.back().name);
  return names;
}

}  // namespace windlass
