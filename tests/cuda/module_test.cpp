#include <dlfcn.h>
#include <gmock/gmock.h>

#include "backend/cuda/find_gpu.hpp"

namespace windlass::cuda {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

TEST(CudaModule, LoadsAndEitherOpensAGpuOrGivesTheRuntimesReason) {
#ifdef WINDLASS_BUILT_MODULE
  const FoundGpu found = open_gpu(WINDLASS_BUILT_MODULE, 0);
  if (found.device) {
    EXPECT_GT(found.device->free_bytes(), 0);
  } else {
    EXPECT_THAT(found.why_not, StartsWith("CUDA, looking for a GPU: "));
  }
#else
  GTEST_SKIP() << "this build has no CUDA module";
#endif
}

TEST(CudaModule, AMissingOrForeignFileIsAReasonAndNoCrash) {
  EXPECT_THAT(open_gpu("/no/such/module.so", 0).why_not,
              StartsWith("the CUDA module did not load: /no/such/module.so"));
  EXPECT_THAT(open_gpu("libm.so.6", 0).why_not, HasSubstr("is not the CUDA module of this build"));
}

TEST(CudaModule, WithoutADriverNoLibraryOfNvidiasIsLoaded) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "this host has a driver";
  const auto loaded = [] { return dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD) != nullptr; };
  const bool by_an_earlier_test = loaded();
  EXPECT_THAT(find_gpu(0).why_not, HasSubstr("no NVIDIA driver"));
  EXPECT_EQ(loaded(), by_an_earlier_test);
}

}  // namespace
}  // namespace windlass::cuda
