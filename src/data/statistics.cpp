#include "data/statistics.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "data/batch.hpp"
#include "data/data_files.hpp"

namespace windlass {
namespace {

/// Sums are of the differences from the first value, so that a small spread around a large mean keeps its digits.
struct Moments {
  double origin = 0;
  double sum = 0;
  double squares = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = -least;
  std::int64_t count = 0;
  std::int64_t missing = 0;

  void add(double value) {
    if (std::isnan(value)) {
      ++missing;
      return;
    }
    if (count++ == 0) origin = value;
    sum += value - origin;
    squares += (value - origin) * (value - origin);
    least = std::min(least, value);
    most = std::max(most, value);
  }

  double per_value(double total) const { return total / static_cast<double>(std::max<std::int64_t>(count, 1)); }
  double mean() const { return origin + per_value(sum); }
  double deviation() const { return std::sqrt(std::max(per_value(squares) - per_value(sum) * per_value(sum), 0.0)); }
};

/// A sample of two axes is a few signals if its first is short, and otherwise one picture.
std::int64_t channels_of(const Shape& shape) {
  constexpr std::int64_t kMostSignals = 16;
  constexpr std::int64_t kMostChannels = 1024;
  return shape.empty() || shape.front() > (shape.size() == 2 ? kMostSignals : kMostChannels) ? 1 : shape.front();
}

template <typename T>
void add_samples(const T* values, std::int64_t samples, const Field& field, std::vector<Moments>& channels) {
  const std::int64_t length = element_count(field.shape) / std::ssize(channels);
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    for (Moments& channel : channels) {
      Moments local = channel;  // stays in registers
      for (const T* end = values + length; values != end; ++values) local.add(*values);
      channel = local;
    }
  }
}

std::string describe(const Field& field, const std::vector<Moments>& channels, bool can_normalize) {
  std::string text = fmt::format("{}\n  {:>7} {:>13} {:>13} {:>13} {:>13} {:>10}\n", field.name, "channel", "mean",
                                 "deviation", "least", "most", "missing");
  std::vector<double> means;
  std::vector<double> deviations;
  for (const Moments& channel : channels) {
    text += fmt::format("  {:>7} {:>13.7g} {:>13.7g} {:>13.7g} {:>13.7g} {:>10}\n", means.size(), channel.mean(),
                        channel.deviation(), channel.least, channel.most, channel.missing);
    means.push_back(channel.mean());
    deviations.push_back(channel.deviation() > 0 ? channel.deviation() : 1);
  }
  if (!can_normalize) return text;
  return text +
         fmt::format("  --normalize {}={:.7g}:{:.7g}\n", field.name, fmt::join(means, ","), fmt::join(deviations, ","));
}

}  // namespace

std::string describe_values(const std::vector<std::string>& locations, const ImageOptions& options) {
  const auto host = solitary_host_group();
  const DataSource source{.locations = locations, .images = options, .missing_value = std::nanf("")};
  const auto data = open_dataset(source, *host, kSinglePass);
  const std::vector<Field>& fields = data->fields();
  std::vector<std::vector<Moments>> moments;
  moments.reserve(fields.size());
  for (const Field& field : fields) moments.emplace_back(channels_of(field.shape));
  for_each_batch(*data, 1, [&](const Batch& batch) {
    for (std::size_t i = 0; i < fields.size(); ++i) {
      if (fields[i].type == ElementType::u8) {
        add_samples(reinterpret_cast<const std::uint8_t*>(batch.field(i).data()), batch.size(), fields[i], moments[i]);
      } else {
        add_samples(batch.floats(i).data(), batch.size(), fields[i], moments[i]);
      }
    }
  });
  const bool can_normalize = find_data_files(locations).format == DataFormat::hdf5;
  std::string text;
  for (std::size_t i = 0; i < fields.size(); ++i) text += describe(fields[i], moments[i], can_normalize);
  return text;
}

}  // namespace windlass
