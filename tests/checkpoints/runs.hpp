#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "../train/program.hpp"

namespace windlass::testing {

/// The program's fixture, with `norm.prototxt`: a net with a random crop, BatchNorm and dropout.
class Runs : public Program {
 protected:
  Runs();
  void TearDown() override;

  /// Starts a job that goes on until `end`.
  void start(int ranks, std::string_view arguments);
  Outcome end() { return job_.get(); }

  /// Fails the test if the job ends first.
  void await(const std::function<bool()>& event);
  void await_training(const std::string& run);
  void send(int signal, int rank) const;

  /// Of the published checkpoints, oldest first.
  std::vector<std::int64_t> steps(const std::string& run) const;
  static std::string checkpoint(const std::string& run, std::int64_t step);

  bool exists(const std::string& file) const { return std::filesystem::exists(folder_ / file); }
  void expect_same_model(const std::string& run, const std::string& reference) const;

 private:
  std::future<Outcome> job_;
  int ranks_ = 0;
};

}  // namespace windlass::testing
