#include "backend/backends.hpp"

#include <hwy/targets.h>

#include <vector>

#include "backend/cpu/cpu_backend.hpp"

namespace windlass::testing {
namespace {

constexpr std::string_view kThreaded = "threaded";

std::vector<std::string> backend_names() {
  std::vector<std::string> names{std::string(kThreaded)};
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

}  // namespace

void EveryBackend::SetUp() {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (GetParam() == hwy::TargetName(target)) hwy::SetSupportedTargetsForTest(target);
  }
  backend_ = make_cpu_backend(GetParam() == kThreaded ? 3 : 1);
  ASSERT_TRUE(GetParam() == kThreaded || backend_->description().find(GetParam()) != std::string::npos);
}

void EveryBackend::TearDown() { hwy::SetSupportedTargetsForTest(0); }

INSTANTIATE_TEST_SUITE_P(Ops, EveryBackend, ::testing::ValuesIn(backend_names()),
                         [](const auto& each) { return each.param; });

}  // namespace windlass::testing
