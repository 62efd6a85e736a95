#pragma once

#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "samples.hpp"
#include "support/process.hpp"
#include "support/scratch_folder.hpp"

namespace windlass::testing {

using Json = nlohmann::json;

struct SavedModel {
  std::vector<float> weights;
  std::vector<float> buffers;
};

/// Runs the real program in a scratch folder, which starts with these files:
///   train.h5, val.h5   96 and 101 banded images
///   linear.prototxt    softmax regression from zero weights; it ignores the label 255
///   conv.prototxt      a convolutional net with a random crop, mirroring and dropout
class Program : public ::testing::Test {
 protected:
  Program();

  /// Where later commands run, in fp32: "cpu", as they do at first on any host, "simulated_gpu" or "cuda". Skips the
  /// test if that is absent.
  void use(const std::string& device);

  /// `arguments` are split at spaces.
  Command command(std::string_view arguments) const;

  /// Adds to a launch one more rank, with arguments of its own.
  Command then_one_rank(Command job, std::string_view arguments) const;

  /// One rank starts without a launcher.
  Outcome windlass(int ranks, std::string_view arguments) const;

  /// The same, failing the test unless the status is 0. Returns the standard output.
  std::string succeed(int ranks, std::string_view arguments) const;

  /// Expects the status, and one message that has `cause` in it.
  static void expect_failure(const Outcome& outcome, int status, std::string_view cause);

  std::string contents(const std::string& file) const;
  Json summary(const std::string& run) const { return Json::parse(contents(run + "/summary.json")); }

  /// The lines of metrics.jsonl that have `key`; or their values of `column`.
  std::vector<Json> records(const std::string& run, const std::string& key) const;
  std::vector<double> recorded(const std::string& run, const std::string& key, const std::string& column) const;
  std::vector<double> losses(const std::string& run) const { return recorded(run, "loss", "loss"); }

  SavedModel saved_model(const std::string& net, const std::string& run, const Shape& shape = kImageShape) const;

  /// The distance between two runs' weights, as a share of how far the reference moved from those of the run `start`.
  double disagreement(const std::string& net, const std::string& run, const std::string& reference,
                      const std::string& start, const Shape& shape = kImageShape) const;

  ScratchFolder folder_;
  std::map<std::string, std::string> environment_;
  std::string device_options_;
};

/// For tests that are written once and run on every back end.
inline const auto kEveryDevice = ::testing::Values("cpu", "simulated_gpu", "cuda");

/// The most disagreement that rounding explains after ten steps.
inline constexpr double kTolerance = 1e-3;

/// Data layers for train.h5 and val.h5, with a `transform_param`'s contents.
std::string data_layers(std::string_view transform = "");

double distance(const std::vector<float>& a, const std::vector<float>& b);
int occurrences(std::string_view text, std::string_view part);

}  // namespace windlass::testing
