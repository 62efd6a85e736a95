#include "backend/backends.hpp"

#include <hwy/targets.h>

#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "cuda/gpus.hpp"

namespace windlass::testing {
namespace {

constexpr std::string_view kThreaded = "threaded";

std::vector<std::string> backend_names() {
  std::vector<std::string> names{std::string(kThreaded)};
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) names.emplace_back(hwy::TargetName(target));
  // Each simulated GPU takes another way through the libraries.
  names.insert(names.end(), {"simulated_gpu_no_cudnn", "simulated_gpu_tf32", "simulated_gpu_bf16_unfused", "cuda_fp32",
                             "cuda_tf32", "cuda_bf16"});
  return names;
}

}  // namespace

void EveryBackend::SetUp() {
  if (GetParam().starts_with("cuda") || GetParam().starts_with("simulated")) {
    cuda::FoundGpu found = find_test_gpu(GetParam());
    if (!found.device) GTEST_SKIP() << found.why_not;
    backend_ = std::make_unique<cuda::CudaBackend>(std::move(found.device), test_gpu_options(GetParam()));
    return;
  }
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
