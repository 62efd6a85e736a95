#include "checkpoint/run_state.hpp"

#include <algorithm>
#include <filesystem>

#include "checkpoint/checkpoint.hpp"
#include "checkpoint/records.hpp"

namespace windlass {

RunState read_run_state(const std::string& folder) {
  RunState state;
  if (!storage::is_folder(folder)) return state;
  state.finished = storage::exists(storage::join(folder, kSummaryName));
  if (const auto steps = published_steps(folder); !steps.empty()) state.checkpoint_step = steps.front();
  if (const std::string failure = storage::join(folder, kFailureName); storage::exists(failure)) {
    state.failure =
        read_record(failure, [](const Json& json) { return RunFailure{json.at("rank"), json.at("cause")}; });
  }
  return state;
}

void leave_failure(const std::string& folder, const RunFailure& failure) {
  try {
    const Json json = {{"rank", failure.rank}, {"cause", failure.cause}};
    storage::write_file(storage::join(folder, kFailureName), text_of(json, kIndented));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): another rank was first, or the disk is the cause
  }
}

void write_run_inputs(const std::string& folder, RunInputs inputs) {
  const auto settle = [](std::string& location) {
    if (location.empty()) return;
    location = storage::is_remote(location) ? storage::public_name(location)
                                            : std::filesystem::absolute(storage::local_path(location)).string();
  };
  settle(inputs.solver);
  if (!inputs.net.empty() && storage::exists(inputs.net)) settle(inputs.net);  // otherwise it names a built-in model
  std::ranges::for_each(inputs.data, settle);
  std::ranges::for_each(inputs.val, settle);
  for (auto& [flag, value] : inputs.image_flags) {
    if (flag == "--image-root" || flag == "--classes") settle(value);
  }
  Json json = {{"solver", inputs.solver}, {"net", inputs.net}, {"data", inputs.data}, {"val", inputs.val}};
  json["losses"] = inputs.losses;
  json["metrics"] = inputs.metrics;
  json["image_flags"] = Json::array();
  for (const auto& [flag, value] : inputs.image_flags) json["image_flags"].push_back(Json::array({flag, value}));
  storage::write_file(storage::join(folder, kInputsName), text_of(json, kIndented), storage::IfExists::replace);
}

std::optional<RunInputs> read_run_inputs(const std::string& location) {
  if (!storage::is_folder(location)) return std::nullopt;
  std::string folder = location;
  for (int level = 0; level <= 2 && !folder.empty(); ++level, folder = storage::parent(folder)) {
    if (!storage::exists(storage::join(folder, kInputsName))) continue;
    const std::string classes = storage::join(folder, kClassesName);
    return read_record(storage::join(folder, kInputsName), [&](const Json& json) {
      RunInputs inputs{.solver = json.at("solver"), .net = json.at("net")};
      json.at("data").get_to(inputs.data);
      json.at("val").get_to(inputs.val);
      json.at("losses").get_to(inputs.losses);
      json.at("metrics").get_to(inputs.metrics);
      json.at("image_flags").get_to(inputs.image_flags);
      if (storage::exists(classes)) inputs.image_flags.emplace_back("--classes", classes);
      return inputs;
    });
  }
  return std::nullopt;
}

std::string find_weights(const std::string& location, std::string_view file_name) {
  if (!storage::is_folder(location)) return location;
  // A run that is being extended has put its earlier model away, and `best` has nothing but a model.
  std::string own = storage::join(location, file_name);
  if (!is_checkpoint(location) && storage::exists(own)) return own;
  const auto check_model = [&](const Checkpoint& checkpoint) {
    const auto& files = checkpoint.manifest().files;
    const auto model = std::ranges::find(files, file_name, &StoredFile::name);
    if (model == files.end()) refuse("{}: has no {}", storage::public_name(checkpoint.folder()), file_name);
    checkpoint.verify(*model);
  };
  return storage::join(Checkpoint::open(location, check_model).folder(), file_name);
}

}  // namespace windlass
