#include "program.hpp"

#include <fmt/format.h>

#include <cmath>
#include <fstream>
#include <sstream>

#include "formats/model.hpp"

namespace windlass::testing {
namespace {

constexpr const char* kLinearLayers = R"(
layer { name: "scores" type: "InnerProduct" bottom: "data" top: "scores" inner_product_param { num_output: 4 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss"
        loss_param { ignore_label: 255 } }
layer { name: "accuracy" type: "Accuracy" bottom: "scores" bottom: "label" top: "accuracy" include { phase: TEST }
        accuracy_param { ignore_label: 255 } }
)";

constexpr const char* kConvLayers = R"(
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv" param { lr_mult: 1 } param { lr_mult: 2 }
        convolution_param { num_output: 5 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "tanh" type: "TanH" bottom: "conv" top: "conv" }
layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" dropout_param { dropout_ratio: 0.3 } }
layer { name: "classes" type: "InnerProduct" bottom: "conv" top: "classes"
        inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
layer { name: "cost" type: "SoftmaxWithLoss" bottom: "classes" bottom: "label" top: "cost" }
layer { name: "top1" type: "Accuracy" bottom: "classes" bottom: "label" top: "top1" include { phase: TEST } }
)";

}  // namespace

std::string data_layers(std::string_view transform) {
  const auto layer = [&](std::string_view phase, std::string_view source) {
    return fmt::format(R"(layer {{ name: "input" type: "Data" top: "data" top: "label" include {{ phase: {} }}
        transform_param {{ {} }} data_param {{ source: "{}" batch_size: 8 backend: LMDB }} }}
)",
                       phase, transform, source);
  };
  return layer("TRAIN", "train.h5") + layer("TEST", "val.h5");
}

double distance(const std::vector<float>& a, const std::vector<float>& b) {
  EXPECT_EQ(a.size(), b.size());
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b.at(i), 2);
  return std::sqrt(sum);
}

int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

Program::Program() {
  write_hdf5(folder_ / "train.h5", banded_images(96));
  write_hdf5(folder_ / "val.h5", banded_images(101, false, 2));
  folder_.write("linear.prototxt", data_layers() + kLinearLayers);
  folder_.write("conv.prototxt", data_layers("crop_size: 6 mirror: true") + kConvLayers);
  use("cpu");
}

void Program::use(const std::string& device) {
  // Tests run side by side, where threads that spin would slow each other down.
  environment_ = {{"OMP_WAIT_POLICY", "passive"}};
  device_options_ = device == "cpu" ? "" : " --device cuda --precision fp32";
  if (device != "cuda") {
    environment_["WINDLASS_CUDA_MODULE"] = WINDLASS_SIMULATED_MODULE;
    environment_["SIMULATED_GPUS"] = device == "cpu" ? "0" : "8";
    return;
  }
  const Outcome probe = windlass(1, "test --net absent --weights absent");
  if (occurrences(probe.err, "--device cuda: ") > 0) GTEST_SKIP() << probe.err;
}

Command Program::command(std::string_view arguments) const {
  Command result{.argv = {WINDLASS_PROGRAM}, .environment = environment_, .directory = folder_.path()};
  std::istringstream words{std::string(arguments) + device_options_};
  for (std::string word; words >> word;) result.argv.push_back(word);
  return result;
}

Command Program::then_one_rank(Command job, std::string_view arguments) const {
  job.argv.insert(job.argv.end(), {":", "-n", "1"});
  for (const std::string& word : command(arguments).argv) job.argv.push_back(word);
  return job;
}

Outcome Program::windlass(int ranks, std::string_view arguments) const {
  return run(ranks == 1 ? command(arguments) : on_ranks(ranks, command(arguments)));
}

std::string Program::succeed(int ranks, std::string_view arguments) const {
  const Outcome outcome = windlass(ranks, arguments);
  EXPECT_EQ(outcome.status, 0) << arguments << '\n' << outcome;
  return outcome.out;
}

void Program::expect_failure(const Outcome& outcome, int status, std::string_view cause) {
  EXPECT_EQ(outcome.status, status) << outcome;
  EXPECT_EQ(occurrences(outcome.err, "windlass: "), 1) << outcome;
  EXPECT_THAT(outcome.err, ::testing::HasSubstr(std::string(cause)));
}

std::string Program::contents(const std::string& file) const {
  std::ifstream stream(folder_ / file, std::ios::binary);
  EXPECT_TRUE(stream) << file;
  std::ostringstream text;
  text << stream.rdbuf();
  return text.str();
}

std::vector<Json> Program::records(const std::string& run, const std::string& key) const {
  std::vector<Json> found;
  std::istringstream lines(contents(run + "/metrics.jsonl"));
  for (std::string line; std::getline(lines, line);) {
    if (const Json record = Json::parse(line); record.contains(key)) found.push_back(record);
  }
  return found;
}

std::vector<double> Program::recorded(const std::string& run, const std::string& key, const std::string& column) const {
  std::vector<double> values;
  for (const Json& record : records(run, key)) values.push_back(record.at(column));
  return values;
}

SavedModel Program::saved_model(const std::string& net, const std::string& run, const Shape& shape) const {
  ModelSpec spec;
  spec.use_net(folder_ / net);
  const auto model = load_model(spec, 0);
  model->bind(Phase::train, std::vector<Field>{{"data", shape}, {"label", {}}});
  SavedModel saved{std::vector<float>(model->parameters().weight_count()),
                   std::vector<float>(model->parameters().buffer_count())};
  model->load_weights(folder_ / run / "model.caffemodel", {.weights = saved.weights, .buffers = saved.buffers});
  return saved;
}

double Program::disagreement(const std::string& net, const std::string& run, const std::string& reference,
                             const std::string& start, const Shape& shape) const {
  const auto weights = [&](const std::string& of) { return saved_model(net, of, shape).weights; };
  return distance(weights(run), weights(reference)) / distance(weights(start), weights(reference));
}

}  // namespace windlass::testing
