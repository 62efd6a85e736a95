#include "data/summary.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "data/batch.hpp"
#include "data/images/image_store.hpp"

namespace windlass {
namespace {

constexpr std::size_t kMaxLabelKinds = 100'000;
constexpr std::size_t kMaxLabelLines = 100;

std::map<std::int64_t, std::int64_t> count_labels(const Dataset& data, std::size_t field) {
  std::map<std::int64_t, std::int64_t> counts;
  bool are_classes = true;
  for_each_batch(data, 1, [&](const Batch& batch) {
    for (const float label : batch.floats(field)) {
      are_classes = are_classes && std::abs(label) < 0x1p31F && label == std::trunc(label);
      if (!are_classes) return;
      ++counts[static_cast<std::int64_t>(label)];
      are_classes = counts.size() <= kMaxLabelKinds;
    }
  });
  if (!are_classes) counts.clear();
  return counts;
}

DatasetSummary summarize_images(const images::ImageStore& store) {
  DatasetSummary summary{store.size()};
  store.with_picture(0, [&](const images::Picture& first, const images::StoredImage& stored) {
    summary.fields = {{"data", {first.channels(), first.size().height, first.size().width}, ElementType::u8}};
    summary.note = stored.shape.empty() ? "encoded images; the shape is that of the first"
                                        : "images of several sizes or kinds; the shape is that of the first";
  });
  if (!store.label(0)) return summary;
  summary.fields.push_back({"label"});
  for (std::int64_t sample = 0; sample < store.size(); ++sample) ++summary.label_counts[*store.label(sample)];
  summary.classes = store.classes();
  return summary;
}

}  // namespace

bool is_dataset(const std::string& location) {
  try {
    find_data_files({location});
    return true;
  } catch (const InputError&) {
    return false;
  }
}

DatasetSummary summarize_dataset(const std::vector<std::string>& locations, const ImageOptions& options) {
  const auto host = solitary_host_group();
  const DataFiles files = find_data_files(locations);
  if (const auto store = images::open_image_store(files, options, *host)) return summarize_images(*store);
  const auto data = open_dataset({.locations = locations, .images = {.arrays = options.arrays}}, *host, kSinglePass);
  DatasetSummary summary{data->size(), data->fields()};
  if (files.format == DataFormat::lmdb) {
    summary.label_counts = count_labels(*data, 1);
  } else if (std::ranges::count(summary.fields, "label", &Field::name) > 0) {
    summary.label_counts =
        count_labels(*open_dataset({.locations = locations,
                                    .fields = {"label"},
                                    .images = {.arrays = {.bindings = options.arrays.bindings,
                                                          .sample_per_file = options.arrays.sample_per_file}}},
                                   *host, kSinglePass),
                     0);
  }
  return summary;
}

std::string to_string(const DatasetSummary& summary) {
  auto text = fmt::format("{} samples{}\n", summary.samples, summary.note.empty() ? "" : ": " + summary.note);
  for (const auto& field : summary.fields) {
    text += fmt::format("  {:<12} {:<8} {}\n", field.name, to_string(field.type), to_string(field.shape));
  }
  const auto& counts = summary.label_counts;
  if (counts.empty()) return text;
  text +=
      fmt::format("{} distinct labels, from {} to {}\n", counts.size(), counts.begin()->first, counts.rbegin()->first);
  if (counts.size() > kMaxLabelLines) {
    const auto [rarest, commonest] = std::ranges::minmax_element(counts, {}, [](const auto& it) { return it.second; });
    return text + fmt::format("  each occurs from {} to {} times\n", rarest->second, commonest->second);
  }
  for (const auto& [label, count] : counts) {
    const bool named = label >= 0 && label < std::ssize(summary.classes);
    text += fmt::format("  {:>6} {:>10}{}\n", label, count, named ? "  " + summary.classes[label] : "");
  }
  return text;
}

}  // namespace windlass
