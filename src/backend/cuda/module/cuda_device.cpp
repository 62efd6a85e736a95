// The module's entry point, and the CUDA runtime: memory, streams and graphs.

#include <algorithm>
#include <array>

#include "backend/cuda/module/cublas.hpp"
#include "backend/cuda/module/cudnn.hpp"
#include "backend/cuda/module/runtime.hpp"

namespace windlass::cuda {
namespace {

using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;

void create(OwnedEvent& event) {
  check(cudaEventCreateWithFlags(event.out(), cudaEventDisableTiming), "creating an event");
}

class Streams {
 public:
  Streams() {
    int least = 0;
    int greatest = 0;
    check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "reading stream priorities");
    for (std::size_t i = 0; i < kStreamCount; ++i) {
      // Peers wait for the exchange, so it goes ahead of backward's queued blocks.
      const int priority = static_cast<Stream>(i) == Stream::exchange ? greatest : least;
      check(cudaStreamCreateWithPriority(streams_[i].out(), cudaStreamNonBlocking, priority), "creating a stream");
    }
  }

  cudaStream_t operator[](Stream stream) const { return streams_[static_cast<std::size_t>(stream)].get(); }

 private:
  std::array<Owned<cudaStream_t, cudaStreamDestroy>, kStreamCount> streams_;
};

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(const Streams& streams) : streams_(streams) { create(event_); }

  void record(Stream stream) override { check(cudaEventRecord(event_.get(), streams_[stream]), "recording an event"); }

  bool passed() override {
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status == cudaErrorNotReady) return false;
    check(status, "running kernels");
    return true;
  }

 private:
  const Streams& streams_;
  OwnedEvent event_;
};

/// Null if the allocation found no room.
Memory adopt(cudaError_t status, void* address, cudaError_t (*release)(void*)) {
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // clears it
    return nullptr;
  }
  check(status, "allocating memory");
  return {static_cast<std::byte*>(address), [release](std::byte* memory) {
            cudaDeviceSynchronize();
            release(memory);
          }};
}

/// For the current GPU.
class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int ordinal)
      : ordinal_(ordinal), cudnn_(streams_[Stream::compute]), cublas_(streams_[Stream::compute]) {
    create(handover_);
  }

  std::string name() const override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, ordinal_), "reading the GPU's name");
    return properties.name;
  }

  std::string bus_id() const override {
    std::array<char, 32> text{};
    check(cudaDeviceGetPCIBusId(text.data(), text.size(), ordinal_), "reading the GPU's address");
    return text.data();
  }

  std::int64_t free_bytes() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "reading the free memory");
    return static_cast<std::int64_t>(free);
  }

  // A request for no bytes would succeed with a null pointer.
  Memory allocate(std::int64_t bytes) override {
    void* address = nullptr;
    const cudaError_t status = cudaMalloc(&address, std::max<std::int64_t>(bytes, 1));
    return adopt(status, address, cudaFree);
  }

  Memory allocate_pinned(std::int64_t bytes) override {
    void* address = nullptr;
    const cudaError_t status = cudaMallocHost(&address, std::max<std::int64_t>(bytes, 1));
    return adopt(status, address, cudaFreeHost);
  }

  void copy(Stream stream, void* to, const void* from, std::int64_t bytes) override {
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, streams_[stream]), "copying");
  }

  void clear(Stream stream, void* to, std::int64_t bytes) override {
    if (bytes > 0) check(cudaMemsetAsync(to, 0, bytes, streams_[stream]), "clearing memory");
  }

  void launch(Stream stream, const Kernel& kernel) override { launch_kernel(streams_[stream], kernel); }

  // A wait takes the event as it is at that moment, so one event serves for all.
  void follow(Stream follower, Stream leader) override {
    check(cudaEventRecord(handover_.get(), streams_[leader]), "ordering streams");
    check(cudaStreamWaitEvent(streams_[follower], handover_.get(), cudaEventWaitDefault), "ordering streams");
  }

  std::unique_ptr<Event> make_event() override { return std::make_unique<CudaEvent>(streams_); }

  // Relaxed, because a non-blocking communicator queues its kernels from a thread of its own.
  Recording record(const std::function<void()>& work) override {
    cudaStream_t stream = streams_[Stream::compute];
    Owned<cudaGraph_t, cudaGraphDestroy> graph;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "starting a graph");
    try {
      work();
    } catch (...) {
      cudaStreamEndCapture(stream, graph.out());
      throw;
    }
    check(cudaStreamEndCapture(stream, graph.out()), "ending a graph");
    const auto ready = std::make_shared<Owned<cudaGraphExec_t, cudaGraphExecDestroy>>();
    check(cudaGraphInstantiate(ready->out(), graph.get(), cudaGraphInstantiateFlagUseNodePriority), "building a graph");
    return [ready, stream] { check(cudaGraphLaunch(ready->get(), stream), "launching a graph"); };
  }

  std::optional<Routine> prepare(const Convolution& request) override { return cudnn_.prepare(request); }
  std::optional<Routine> prepare(const Normalization& request) override { return cudnn_.prepare(request); }
  std::optional<Routine> prepare(const MatrixProduct& request) override { return cublas_.prepare(request); }

  Communicator::Id make_communicator_id() override { return make_nccl_id(); }

  std::unique_ptr<Communicator> join(const Communicator::Id& id, int index, int size) override {
    return join_nccl(id, index, size, streams_[Stream::exchange]);
  }

 private:
  int ordinal_;
  Streams streams_;
  OwnedEvent handover_;
  Cudnn cudnn_;
  Cublas cublas_;
};

// The runtime numbers only the GPUs in CUDA_VISIBLE_DEVICES, which is how Slurm hands them out.
std::unique_ptr<Device> open_device(int place) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for a GPU");
  if (count == 0) throw std::runtime_error("CUDA sees no GPU");
  const int ordinal = place % count;
  check(cudaSetDevice(ordinal), "opening the GPU");
  check(probe_kernels(), "loading kernels for this GPU (see CMAKE_CUDA_ARCHITECTURES)");
  return std::make_unique<CudaDevice>(ordinal);
}

}  // namespace
}  // namespace windlass::cuda

extern "C" [[gnu::visibility("default")]] const windlass::cuda::Module windlass_cuda_module_v1{
    windlass::cuda::kKernelsFingerprint, windlass::cuda::open_device};
