#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "backend/backend.hpp"

namespace windlass::testing {

/// Runs each of its tests on every back end, and on the CPU with every instruction set that this machine has.
class EveryBackend : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;

  Backend& backend() { return *backend_; }

  /// Another of the same kind, or null if it is a GPU that is not there.
  static std::unique_ptr<Backend> make_backend();

  /// A wrong request to cuDNN looks like one that it declines, and our own kernels would then pass the test for it.
  void expect_no_fallback_kernels();

 private:
  std::unique_ptr<Backend> backend_;
};

}  // namespace windlass::testing
