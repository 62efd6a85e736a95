// The only file that nvcc compiles: one entry point for each form of kernel.

#include <limits>

#include "backend/cuda/module/runtime.hpp"

namespace windlass::cuda {
namespace {

template <typename Elementwise>
__global__ void __launch_bounds__(kBlockThreads) run_elementwise(const __grid_constant__ Elementwise kernel) {
  run_thread(kernel, gridDim.x, blockIdx.x, static_cast<int>(threadIdx.x));
}

template <typename Body>
__global__ void __launch_bounds__(kBlockThreads) run_reduction(const __grid_constant__ Reduce<Body> kernel) {
  __shared__ Pair shared[kBlockThreads];
  const int phases = kernel.phases();
  for (int phase = 0; phase < phases; ++phase) {
    kernel(blockIdx.x, static_cast<int>(threadIdx.x), phase, shared);
    __syncthreads();
  }
}

// cudaLaunchKernel returns this launch's own status, where <<<>>> would leave it mixed with earlier, handled errors.
template <typename Argument>
void launch(void (*entry)(Argument), std::int64_t blocks, Argument argument, cudaStream_t stream) {
  if (blocks > std::numeric_limits<int>::max()) throw std::runtime_error("a tensor is past the GPU's limit of size");
  void* arguments[] = {&argument};
  check(cudaLaunchKernel(entry, dim3(static_cast<unsigned>(blocks)), dim3(kBlockThreads), arguments, 0, stream),
        "launching a kernel");
}

struct Launcher {
  cudaStream_t stream;

  template <typename Elementwise>
  void operator()(const Elementwise& kernel) const {
    launch<Elementwise>(run_elementwise<Elementwise>, blocks_for(kernel.count), kernel, stream);
  }

  template <typename Body>
  void operator()(const Reduce<Body>& kernel) const {
    launch<Reduce<Body>>(run_reduction<Body>, kernel.shape.blocks(), kernel, stream);
  }
};

}  // namespace

void launch_kernel(cudaStream_t stream, const Kernel& kernel) { std::visit(Launcher{stream}, kernel); }

cudaError_t probe_kernels() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, run_elementwise<Epilogue>);
}

}  // namespace windlass::cuda
