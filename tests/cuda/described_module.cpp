// A simulated GPU on which the real cuDNN decides, as for an H100, which requests it takes. The arithmetic is
// still simulated.

#include <memory>
#include <stdexcept>
#include <variant>

#include "backend/cuda/module/cudnn.hpp"
#include "cuda/described_h100.hpp"
#include "cuda/simulated_gpu.hpp"

namespace {

using namespace windlass;

std::unique_ptr<cuda::Device> open_described(int place) {
  if (!testing::load_driver_or_stub()) throw std::runtime_error("there is neither a driver nor a stub of one");
  const auto ask = [cudnn = std::make_shared<cuda::Cudnn>(testing::kH100)](const testing::CudnnRequest& request) {
    return std::visit([&](const auto& each) { return cudnn->prepare(each).has_value(); }, request);
  };
  return testing::make_simulated_gpu({.number = place, .cudnn_takes = ask});
}

}  // namespace

extern "C" const windlass::cuda::Module windlass_cuda_module_v1{windlass::cuda::kKernelsFingerprint, open_described};
