#include "backend/backends.hpp"

#include <hwy/targets.h>

#include <set>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "cuda/gpus.hpp"

namespace windlass::testing {
namespace {

constexpr std::string_view kThreaded = "threaded";

bool is_gpu(const std::string& name) { return name.starts_with("cuda") || name.starts_with("simulated"); }

std::vector<std::string> backend_names() {
  std::vector<std::string> names{std::string(kThreaded)};
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) names.emplace_back(hwy::TargetName(target));
  // Each simulated GPU takes another way through the libraries.
  names.insert(names.end(), {"simulated_gpu_no_cudnn", "simulated_gpu_tf32", "simulated_gpu_bf16",
                             "simulated_gpu_bf16_unfused", "cuda_fp32", "cuda_tf32", "cuda_bf16"});
  return names;
}

}  // namespace

std::unique_ptr<Backend> EveryBackend::make_backend() {
  if (!is_gpu(GetParam())) return make_cpu_backend(GetParam() == kThreaded ? 3 : 1);
  cuda::FoundGpu found = find_test_gpu(GetParam());
  if (!found.device) return nullptr;
  return std::make_unique<cuda::CudaBackend>(std::move(found.device), test_gpu_options(GetParam()));
}

void EveryBackend::SetUp() {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (GetParam() == hwy::TargetName(target)) hwy::SetSupportedTargetsForTest(target);
  }
  backend_ = make_backend();
  if (!backend_) GTEST_SKIP() << find_test_gpu(GetParam()).why_not;
  if (is_gpu(GetParam())) return;
  ASSERT_TRUE(GetParam() == kThreaded || backend_->description().find(GetParam()) != std::string::npos);
}

void EveryBackend::expect_no_fallback_kernels() {
  auto* on_gpu = dynamic_cast<cuda::CudaBackend*>(backend_.get());
  if (on_gpu == nullptr || GetParam().ends_with("no_cudnn")) return;
  EXPECT_EQ(on_gpu->gpu().fallbacks, std::set<std::string>{});
}

void EveryBackend::TearDown() { hwy::SetSupportedTargetsForTest(0); }

INSTANTIATE_TEST_SUITE_P(Ops, EveryBackend, ::testing::ValuesIn(backend_names()),
                         [](const auto& each) { return each.param; });

}  // namespace windlass::testing
