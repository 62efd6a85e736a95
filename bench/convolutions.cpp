// Times every CPU method on each pass of some convolutions, on one thread, beside the cost model's choice.
// Use it to refit src/backend/cpu/conv/cost_model.cpp. Each method's result is first checked against oneDNN's.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "base/pages.hpp"

namespace windlass {
namespace {

struct Case {
  std::int64_t batch, channels, size, filters, kernel, stride;
};

constexpr std::array kCases{Case{64, 20, 12, 50, 5, 1},  Case{64, 16, 32, 16, 3, 1},  Case{64, 16, 32, 32, 3, 2},
                            Case{64, 16, 32, 32, 1, 2},  Case{32, 12, 30, 20, 3, 1},  Case{32, 40, 5, 72, 3, 1},
                            Case{16, 24, 20, 40, 7, 1},  Case{4, 3, 224, 64, 7, 2},   Case{4, 64, 56, 64, 3, 1},
                            Case{4, 64, 56, 256, 1, 1},  Case{4, 256, 56, 64, 1, 1},  Case{8, 64, 56, 128, 3, 2},
                            Case{8, 128, 28, 128, 3, 1}, Case{8, 128, 28, 256, 3, 2}, Case{8, 256, 14, 256, 3, 1},
                            Case{8, 256, 14, 512, 3, 2}, Case{8, 256, 14, 512, 1, 2}, Case{8, 1024, 14, 256, 1, 1},
                            Case{8, 512, 7, 512, 3, 1},  Case{32, 512, 7, 512, 3, 1}, Case{32, 256, 13, 384, 3, 1},
                            Case{8, 3, 227, 96, 11, 4},  Case{64, 32, 15, 64, 5, 2},  Case{1, 512, 7, 512, 3, 1},
                            Case{1, 128, 28, 128, 3, 1}, Case{1, 256, 14, 256, 3, 1}};

struct Measurement {
  std::array<double, 2> milliseconds{INFINITY, INFINITY};  // forward and backward
  std::vector<float> gradients;
};

Measurement measure(const Case& shape, std::optional<ConvolutionMethod> method) {
  const auto [batch, channels, size, filters, kernel, stride] = shape;
  ParameterTable table;
  Graph graph;
  const auto variable = [&](const char* name, const Shape& extents) {
    return graph.parameter(table.add({.name = name, .shape = extents, .filler = {Filler::Kind::uniform, -1, 1}}));
  };
  const Shape pads{kernel / 2, kernel / 2};
  const TensorId x = variable("x", {batch, channels, size, size});
  const TensorId w = variable("w", {filters, channels, kernel, kernel});
  const TensorId y = graph.apply(op::Conv{{{kernel, kernel}, {stride, stride}, pads, pads, {1, 1}}}, {x, w}, "conv");
  const TensorId loss = sum_all(graph, graph.apply(op::Unary{op::UnaryFunction::square}, {y}, "square"), "loss");

  const Pages weights(table.weight_count() * sizeof(float));
  Measurement result{.gradients = std::vector<float>(table.weight_count())};
  const Arenas arenas{weights.as<float>(), result.gradients};
  table.initialize(arenas, RandomKey{});
  const float scale = 1;
  const std::array<const void*, 1> feeds{&scale};
  const auto backend = make_cpu_backend(1, method);
  const auto program = backend->compile(plan_training(graph, {}, {loss}, table));
  for (int run = 0; run < 7; ++run) {
    std::array<double, 2> sums{};
    for (const KernelTime& time : program->profile({feeds, arenas})) {
      if (time.ops.starts_with("Conv")) sums.at(time.ops == "Conv" ? 0 : 1) += 1e3 * time.seconds;
    }
    for (const int pass : {0, 1}) result.milliseconds.at(pass) = std::min(result.milliseconds.at(pass), sums.at(pass));
  }
  return result;
}

void check(const std::vector<float>& actual, const std::vector<float>& expected) {
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  if (!(std::sqrt(error / norm) < 2e-5)) throw std::runtime_error("a method disagrees with oneDNN");
}

void run() {
  fmt::print("ms forward, backward; a method that does not apply gives way to the model's choice\n{:<28}", "");
  for (const char* name : {"oneDNN", "direct", "Winograd 2x2", "Winograd 4x4", "Winograd 5x5", "chosen"})
    fmt::print("{:>16}", name);
  for (const Case& shape : kCases) {
    fmt::print("\n{:<28}", fmt::format("{0}x{1}x{2}x{2} to {3}, {4}x{4}/{5}", shape.batch, shape.channels, shape.size,
                                       shape.filters, shape.kernel, shape.stride));
    std::vector<float> expected;
    using enum ConvolutionMethod;
    for (const auto method :
         std::array<std::optional<ConvolutionMethod>, 6>{onednn, direct, winograd_2, winograd_4, winograd_5}) {
      const Measurement measured = measure(shape, method);
      if (expected.empty()) expected = measured.gradients;
      check(measured.gradients, expected);
      fmt::print("{:>9.2f},{:>6.2f}", measured.milliseconds[0], measured.milliseconds[1]);
    }
  }
  fmt::print("\n");
}

}  // namespace
}  // namespace windlass

int main() { windlass::run(); }
