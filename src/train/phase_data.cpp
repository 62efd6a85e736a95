#include "train/phase_data.hpp"

#include "base/fail.hpp"

namespace windlass {

PhaseData open_and_bind(Model& model, Phase phase, const DataOption& option, HostGroup& host) {
  const auto wanted = model.sources(phase);
  const bool overridden = !option.locations.empty();
  if (overridden && wanted.size() > 1) {
    refuse("{}: the net has several data layers, and {} can replace only one", wanted[1].place, option.flag);
  }
  std::vector<DataSource> sources;
  for (const auto& source : wanted) {
    if (!overridden && source.path.empty()) refuse("{}: names no data: give {}", source.place, option.flag);
    sources.push_back({overridden ? option.locations : std::vector{source.path}, source.fields});
  }

  PhaseData data{.net_batch = wanted.front().batch};
  try {
    data.samples = open_dataset(sources, host, option.reader);
  } catch (const InputError& error) {
    if (overridden || wanted.size() > 1) throw;
    refuse("{}: {} ({} replaces this source)", wanted.front().place, error.what(), option.flag);
  }
  model.bind(phase, data.samples->fields());
  return data;
}

}  // namespace windlass
