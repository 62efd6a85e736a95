// ONNX's own test cases for its operators, which come with the `onnx` Python package.

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>

#include "backend/cpu/cpu_backend.hpp"
#include "formats/onnx/lowering.hpp"
#include "storage/storage.hpp"
#include "windlass/error.hpp"

namespace windlass::onnx {
namespace {

std::vector<std::string> find_cases() {
  const auto variable = [](const char* name, const std::string& absent) {
    const char* value = std::getenv(name);
    return value == nullptr ? absent : value;
  };
  const std::string peers =
      variable("WINDLASS_PEERS", variable("XDG_CACHE_HOME", variable("HOME", "") + "/.cache") + "/windlass-peers");
  return storage::glob(peers + "/export/lib/python3.12/site-packages/onnx/backend/test/data/node/test_*");
}

/// Nothing if the case has an operator or an element type that we do not claim.
std::optional<File> read_case(const std::string& folder) {
  try {
    File file = read_file(folder + "/model.onnx");
    if (std::ranges::any_of(file.nodes, [](const NodeSpec& node) { return find_operator(node.type) == nullptr; }))
      return {};
    for (std::size_t i = 0; i < file.inputs.size(); ++i) {
      file.initializers[file.inputs[i].name] = read_array(fmt::format("{}/test_data_set_0/input_{}.pb", folder, i));
    }
    for (std::size_t i = 0; i < file.outputs.size(); ++i) {
      file.initializers["expected " + file.outputs[i].name] =
          read_array(fmt::format("{}/test_data_set_0/output_{}.pb", folder, i));
    }
    return file;
  } catch (const InputError&) {
    return {};
  }
}

/// By the test suite's own tolerances, but for a wider absolute one, since all is computed in single precision.
bool is_close(double actual, double expected) {
  if (!std::isfinite(expected)) return std::isnan(expected) ? std::isnan(actual) : actual == expected;
  return std::abs(actual - expected) <= 1e-6 + 1e-3 * std::abs(expected);
}

/// The float inputs are tensors of the graph, unless `folded`.
bool passes(Backend& backend, const File& file, bool folded) {
  Roles roles;
  std::vector<float> buffers;
  for (const Port& input : file.inputs) {
    const Array& array = file.initializers.at(input.name);
    if (folded || !array.is_float32()) continue;
    roles.parameters.add({input.name, array.shape, Parameter::Kind::frozen});
    buffers.insert(buffers.end(), array.floats.begin(), array.floats.end());
  }
  Graph graph;
  Builder builder(graph);
  const Values outputs = lower(builder, {file, roles}, {}, names_of(file.outputs));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Array& expected = file.initializers.at("expected " + file.outputs[i].name);
    std::vector<double> actual = outputs[i].known ? *outputs[i].known : std::vector<double>();
    if (!outputs[i].known) {
      const auto program = backend.compile(plan_inference(graph, {outputs[i].tensor}));
      program->run({.arenas = {.buffers = buffers}});
      actual.assign(program->result(0).begin(), program->result(0).end());
    }
    if (outputs[i].shape != expected.shape || !std::ranges::equal(actual, expected.numbers(), is_close)) return false;
  }
  return true;
}

TEST(OnnxNodes, EachCasePassesOrIsRefused) {
  const auto cases = find_cases();
  if (cases.empty()) GTEST_SKIP() << "the cases come with `bench/install export`";
  const auto backend = make_cpu_backend(1);
  int passed = 0;
  std::vector<std::string> refused;
  std::vector<std::string> different;
  for (const std::string& folder : cases) {
    const std::string name = storage::file_name(folder).substr(5);
    const auto file = read_case(folder);
    if (!file) continue;
    try {
      if (passes(*backend, *file, false) && passes(*backend, *file, true)) {
        ++passed;
      } else {
        different.push_back(name);
      }
    } catch (const InputError& error) {
      refused.push_back(fmt::format("{}: {}", name, error.what()));
    }
  }
  fmt::print("refused:\n  {}\n{} passed, {} refused, {} differ\n", fmt::join(refused, "\n  "), passed, refused.size(),
             different.size());
  EXPECT_GE(passed, 1050);
  // The first two align the corners of a fractional size, where we follow PyTorch; the others expect NumPy's masks.
  EXPECT_THAT(different, ::testing::IsSubsetOf({"resize_downsample_scales_cubic_align_corners",
                                                "resize_downsample_scales_linear_align_corners", "training_dropout",
                                                "training_dropout_default"}));
}

}  // namespace
}  // namespace windlass::onnx
