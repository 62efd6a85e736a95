#include "train/initial_weights.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/fail.hpp"
#include "storage/storage.hpp"
#include "train/weights.hpp"

namespace windlass {
namespace {

/// The other ranks wait meanwhile, and thousands of images give a mean to within a grey level.
constexpr std::int64_t kMostAveragedBytes = std::int64_t{1} << 30;
constexpr std::int64_t kRun = 16;  // samples that are read together

/// Averages a field over evenly spaced runs of samples, and returns how many those are.
std::int64_t average(const Dataset& data, std::size_t field, std::span<float> mean) {
  std::vector<std::vector<std::byte>> buffers;
  std::vector<std::byte*> arrays;
  for (const Field& each : data.fields()) arrays.push_back(buffers.emplace_back(kRun * each.sample_bytes()).data());
  const bool bytes = data.fields()[field].type == ElementType::u8;
  std::vector<double> sums(mean.size());
  const auto add = [&](const auto* values) {
    std::transform(sums.begin(), sums.end(), values, sums.begin(), std::plus());
  };

  std::int64_t count = 0;
  const std::int64_t step = kRun * ceil_div(data.size() * data.sample_bytes(), kMostAveragedBytes);
  for (std::int64_t first = 0; first < data.size(); first += step) {
    std::vector<std::int64_t> samples(std::min(kRun, data.size() - first));
    std::iota(samples.begin(), samples.end(), first);
    data.read(samples, arrays);
    for (std::size_t i = 0; i < samples.size(); ++i, ++count) {
      bytes ? add(reinterpret_cast<const std::uint8_t*>(arrays[field]) + i * mean.size())
            : add(reinterpret_cast<const float*>(arrays[field]) + i * mean.size());
    }
  }
  std::ranges::transform(sums, mean.begin(),
                         [&](double sum) { return static_cast<float>(sum / static_cast<double>(count)); });
  return count;
}

}  // namespace

std::vector<std::string> load_initial_weights(const Model& model, const std::vector<std::string>& files,
                                              const Arenas& arenas, const Dataset* replaced_data) {
  LoadedWeights report = load_weight_files(model, files, arenas);
  std::vector<std::string> lines;
  for (const AbsentMean& mean : model.absent_means()) {
    std::erase(report.not_in_file, mean.layer);
    if (std::ranges::count(report.loaded, mean.layer) > 0) continue;
    if (replaced_data == nullptr || !mean.training_field) {
      refuse("{}: there is no mean file {}; `windlass convert --mean-file` writes one", mean.place, mean.path);
    }
    const auto count =
        average(*replaced_data, *mean.training_field, arenas.values_of(*model.parameters().find(mean.parameter)));
    lines.push_back(
        fmt::format("mean: there is no {}, so that of {} training samples is used, and saved with the weights",
                    storage::public_name(mean.path), count));
  }
  const auto list = [&](const char* title, const std::vector<std::string>& names) {
    if (!names.empty()) lines.push_back(fmt::format("{}: {}", title, fmt::join(names, ", ")));
  };
  std::vector<std::string> shown(files.size());
  std::ranges::transform(files, shown.begin(), storage::public_name);
  list("weights", shown);
  list("loaded", report.loaded);
  list("not in those weights, so starting afresh", report.not_in_file);
  list("not in the net, so left out", report.not_in_net);
  return lines;
}

}  // namespace windlass
