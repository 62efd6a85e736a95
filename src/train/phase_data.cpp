#include "train/phase_data.hpp"

#include <omp.h>

#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "data/field_names.hpp"
#include "data/images/image_dataset.hpp"
#include "data/images/image_list.hpp"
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

std::vector<DataSource> sources_to_open(const std::vector<NetSource>& wanted, Phase phase, const DataOption& option,
                                        HostGroup& host) {
  const bool overridden = !option.locations.empty();
  if (overridden && wanted.size() > 1) {
    refuse("{}: the net has several data layers, and {} can replace only one", wanted[1].place, option.flag);
  }
  if (images::reshapes(option.images) && wanted.size() > 1) {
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
    opened.fields = fields_to_read(opened, source.fallbacks, host);
    if (!source.declared.empty()) opened.net.declared = source.declared.front().shape;
    if (phase == Phase::train) opened.augmentation = RandomKey{option.seed}.fork("images");
  }
  return sources;
}

PhaseData open(const std::vector<NetSource>& wanted, const std::vector<DataSource>& sources, const DataOption& option,
               HostGroup& host) {
  ReaderOptions reader = option.reader;
  reader.threads = omp_get_max_threads();
  try {
    return {open_dataset(sources, host, reader), wanted.front().batch};
  } catch (const InputError& error) {
    if (!option.locations.empty() || wanted.size() > 1) throw;
    refuse("{}: {} ({} replaces this source)", wanted.front().place, error.what(), option.flag);
  }
}

/// Makes a test source's class folders take the numbers that they have in training. Refuses an LMDB that was converted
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
  if (own.empty() || trained.empty() || own == source.locations.front()) return;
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

}  // namespace

std::string classes_of(const std::vector<std::string>& training) {
  if (training.size() != 1 || !storage::is_folder(training.front())) return {};
  if (!storage::exists(storage::join(training.front(), "data.mdb"))) return training.front();
  const std::string names = storage::join(training.front(), "classes.txt");
  return storage::exists(names) ? names : "";
}

PhaseData open_and_bind(Model& model, Phase phase, const DataOption& option, HostGroup& host) {
  const auto wanted = model.sources(phase);
  auto sources = sources_to_open(wanted, phase, option, host);
  if (phase == Phase::test) align_classes(sources.front(), model, option);
  PhaseData data = open(wanted, sources, option, host);
  model.bind(phase, data.samples->fields());
  return data;
}

PredictionData open_for_prediction(Model& model, const DataOption& option, HostGroup& host) {
  const auto wanted = model.sources(Phase::test);
  auto sources = sources_to_open(wanted, Phase::test, option, host);
  align_classes(sources.front(), model, option);
  std::size_t net_fields = 0;
  for (const DataSource& source : sources) net_fields += source.fields.size();
  if (auto& names = sources.back().fields; sources.size() == 1) {
    if (names.size() > 1 && names.back() == kLabel) names.pop_back();
    if (std::ranges::count(names, kLabel) == 0) sources.back().optional_label = kLabel;
  }
  PredictionData data{open(wanted, sources, option, host), net_fields};
  std::vector<Field> fields = data.samples->fields();
  const std::vector<Field>& declared = wanted.back().declared;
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
