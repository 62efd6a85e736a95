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

 private:
  std::unique_ptr<Backend> backend_;
};

}  // namespace windlass::testing
