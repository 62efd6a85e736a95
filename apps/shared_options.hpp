#pragma once

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdint>
#include <limits>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "data/number_lists.hpp"
#include "train/options.hpp"
#include "windlass/error.hpp"

namespace windlass {

inline constexpr std::int64_t kMaxBatch = std::int64_t{1} << 24;
inline constexpr std::int64_t kMaxSteps = std::int64_t{1} << 40;
inline constexpr int kMaxThreads = 1024;

/// The whole of `text` as a decimal number from `least` to `most`. NaN is in no range.
template <typename T>
std::optional<T> number_within(const std::string& text, T least, T most) {
  const auto numbers = numbers_in(text, ',', least, most);
  return numbers.size() == 1 ? std::optional(numbers[0]) : std::nullopt;
}

/// An option that refuses anything but a number from `least` to `most`. `expected` says that in words.
template <typename T, typename Target>
CLI::Option* add_number(CLI::App& app, const std::string& name, Target& target, T least, T most,
                        const std::string& expected, const std::string& help) {
  const auto read = [=, &target](const std::string& text) {
    const auto value = number_within(text, least, most);
    if (!value) throw CLI::ValidationError(fmt::format("{} {}: expected {}", name, text, expected));
    target = T{*value};
  };
  return app.add_option_function<std::string>(name, read, help)->type_name(std::is_integral_v<T> ? "N" : "X");
}

template <typename T = std::int64_t, typename Target>
CLI::Option* add_count(CLI::App& app, const std::string& name, Target& target, std::type_identity_t<T> least,
                       std::type_identity_t<T> most, const std::string& help) {
  return add_number(app, name, target, least, most, fmt::format("a whole number from {} to {}", least, most), help);
}

template <typename T, typename Target>
CLI::Option* add_positive(CLI::App& app, const std::string& name, Target& target, const std::string& help) {
  return add_number(app, name, target, T{std::numeric_limits<float>::min()}, T{std::numeric_limits<float>::max()},
                    "a number above 0", help);
}

template <typename T, typename Target>
CLI::Option* add_choice(CLI::App& app, const std::string& name, Target& target,
                        const std::vector<std::pair<std::string, T>>& choices, const std::string& help) {
  const std::string names = fmt::format("{}", fmt::join(std::views::keys(choices), "|"));
  const auto read = [=, &target](const std::string& text) {
    const auto found = std::ranges::find(choices, text, &std::pair<std::string, T>::first);
    if (found == choices.end()) throw CLI::ValidationError(fmt::format("{} {}: expected {}", name, text, names));
    target = found->second;
  };
  return app.add_option_function<std::string>(name, read, help)->type_name(names);
}

inline std::vector<std::pair<std::string, SyncMode>> sync_modes() {
  return {{"allreduce", SyncMode::allreduce}, {"bsp", SyncMode::bsp}, {"ssp", SyncMode::ssp}, {"asp", SyncMode::asp}};
}

/// An option that takes numbers with commas between them.
inline CLI::Option* add_counts(CLI::App& app, const std::string& name, std::vector<int>& counts, int least, int most,
                               const std::string& help) {
  const auto read = [=, &counts](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const auto count = number_within(text, least, most);
      if (!count)
        throw CLI::ValidationError(
            fmt::format("{} {}: expected whole numbers from {} to {}, with commas between", name, text, least, most));
      counts.push_back(*count);
    }
  };
  return app.add_option_function<std::vector<std::string>>(name, read, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("N,N,...");
}

/// The options that say where images are, and what size and colours they are given.
inline void add_image_options(CLI::App& app, ImageOptions& options, bool for_a_net, bool for_training = false) {
  const char* group = "Images";
  const auto add = [&](const std::string& flag, const std::string& type, const std::string& help) {
    const auto read = [flag, &options](const std::string& text) {
      try {
        set_image_option(options, flag, text);
      } catch (const InputError& error) {
        throw CLI::ValidationError(error.what());
      }
    };
    return app.add_option_function<std::string>(flag, read, help)->type_name(type)->group(group);
  };
  add("--image-root", "DIR", "Where the names in a list of images start from");
  add("--classes", "PATH", "Number the class folders as in this folder, or this file of names");
  add("--channels", "grey|bgr|rgb", "Default: the net's, else bgr, or grey if the images are");
  add("--resize", "N|HxW", "The shorter side, keeping the proportions; or exactly this size, as Caffe does");
  add("--crop", "N|HxW", for_training ? "At random in training, and centred in validation" : "The centre");
  if (for_training) {
    add("--pad", "N", "Zeros on each side, before training's crop");
    add("--random-resized-crop", "SHARE", "Train on a random part of at least this share of the area, such as 0.08");
    app.add_flag("--mirror", options.mirror, "Flip half of the training samples")->group("Images");
  }
  if (for_a_net) {
    add("--mean", "X[,X,X]", "Subtract this, for a net that has no transform_param");
    add("--scale", "X[,X,X]", "Then multiply by this");

    group = "HDF5 and NetCDF-4";
    add("--bind", "INPUT=DATASET",
        "As in x=/fields/t, 'x=t[0,2:4]' for channels, or y=t@+1 for a later step. Repeat it to join channels")
        ->trigger_on_parse();
    add("--normalize", "INPUT=MEANS:DEVIATIONS", "By channel, as `inspect --statistics` prints it")->trigger_on_parse();
    add("--patch", "AxB...", "Crop the last axes of inputs and targets alike: at random in training, else centred");
    if (for_training)
      add("--flip", "AXIS,...", "Flip inputs and targets alike along these axes, each half of the time");
    app.add_flag("--sample-per-file", options.arrays.sample_per_file, "The datasets have no axis that counts samples")
        ->group(group);
  }
}

inline void add_net_options(CLI::App& app, NetOptions& options) {
  add_choice<RowFormat>(app, "--format", options.format,
                        {{"libsvm", RowFormat::libsvm}, {"dummy", RowFormat::dummy}, {"dense", RowFormat::dense}},
                        "Of the text that --net logistic reads. Default: told from its first rows");
  app.add_option("--solver", options.solver, "A Caffe solver. Other options override it")->type_name("FILE");
  app.add_option("--net", options.net, "A prototxt or ONNX net, in place of the solver's")->type_name("FILE");
  app.add_option("--data", options.data, "LMDB, HDF5, or a folder or list of images, in place of the net's source")
      ->type_name("PATH");
  app.add_option("--loss", options.objective.losses, "For ONNX. Add :NAME to choose an output; several are summed")
      ->type_name("cross-entropy|bce|mse|l1|output:NAME")
      ->allow_extra_args(false);
  app.add_option("--metric", options.objective.metrics, "For ONNX: an output whose mean to report")
      ->type_name("NAME")
      ->allow_extra_args(false);
}

inline void add_machine_options(CLI::App& app, MachineOptions& options) {
  constexpr double kMaxTimeout = 1e7;
  add_choice<Device>(app, "--device", options.device,
                     {{"auto", Device::automatic}, {"cpu", Device::cpu}, {"cuda", Device::cuda}}, "Default: auto");
  add_choice<Precision>(app, "--precision", options.precision,
                        {{"fp32", Precision::fp32}, {"tf32", Precision::tf32}, {"bf16", Precision::bf16}},
                        "Of products on a GPU. Default: tf32 there, and fp32 on the CPU");
  add_count<int>(app, "--threads", options.threads, 1, kMaxThreads, "For each rank. Default: its share of the cores");
  add_number(app, "--timeout", options.timeout_seconds, 1.0, kMaxTimeout, "1 to 10000000 seconds",
             fmt::format("The longest wait for another rank. Default: {}", options.timeout_seconds))
      ->type_name("SECONDS");
}

}  // namespace windlass
