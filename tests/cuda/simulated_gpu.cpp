#include "cuda/simulated_gpu.hpp"

#include <cmath>
#include <cstring>
#include <map>
#include <new>

#include "cuda/simulated_communicator.hpp"
#include "cuda/simulated_libraries.hpp"
#include "cuda/simulated_streams.hpp"
#include "graph/placement.hpp"

namespace windlass::testing {
namespace {

using cuda::kBlockThreads;
using cuda::Stream;
using Libraries = SimulatedGpuOptions::Libraries;

struct HostRunner {
  template <typename Elementwise>
  void operator()(const Elementwise& kernel) const {
    const std::int64_t blocks = cuda::blocks_for(kernel.count);
    for (std::int64_t block = blocks - 1; block >= 0; --block) {
      for (int lane = kBlockThreads - 1; lane >= 0; --lane) cuda::run_thread(kernel, blocks, block, lane);
    }
  }

  template <typename Body>
  void operator()(const cuda::Reduce<Body>& kernel) const {
    std::array<cuda::Pair, kBlockThreads> shared{};
    for (std::int64_t block = kernel.shape.blocks() - 1; block >= 0; --block) {
      shared.fill({NAN, NAN});
      for (int phase = 0; phase < kernel.phases(); ++phase) {
        for (int lane = kBlockThreads - 1; lane >= 0; --lane) kernel(block, lane, phase, shared.data());
      }
    }
  }
};

class SimulatedEvent final : public cuda::Event {
 public:
  explicit SimulatedEvent(SimulatedStreams& streams) : streams_(streams) {}

  void record(Stream stream) override {
    expect(!streams_.recording(), "a recording uses no events");
    mark_ = streams_.mark(stream);
  }
  bool passed() override {
    expect(!streams_.recording(), "a recording does not wait");
    return streams_.reach(mark_);
  }

 private:
  SimulatedStreams& streams_;
  SimulatedStreams::Mark mark_;
};

class SimulatedGpu final : public cuda::Device {
 public:
  explicit SimulatedGpu(const SimulatedGpuOptions& options)
      : options_(options), calls_(options.calls != nullptr ? *options.calls : own_calls_) {}

  std::string name() const override { return "simulated GPU"; }
  std::string bus_id() const override { return std::to_string(options_.number); }

  std::int64_t free_bytes() const override {
    std::int64_t free = options_.memory_bytes;
    for (const auto& [address, block] : blocks_) free -= block.pinned ? 0 : block.bytes;
    return free;
  }

  cuda::Memory allocate(std::int64_t bytes) override { return bytes > free_bytes() ? nullptr : take({bytes, false}); }
  cuda::Memory allocate_pinned(std::int64_t bytes) override { return take({bytes, true}); }

  void copy(Stream stream, void* to, const void* from, std::int64_t bytes) override {
    if (bytes == 0) return;
    const bool to_device = !block_of(to, bytes).pinned;
    if (block_of(from, bytes).pinned && to_device) calls_.uploaded_bytes += bytes;
    add(stream, [=] { std::memcpy(to, from, bytes); });
  }

  void clear(Stream stream, void* to, std::int64_t bytes) override {
    expect(!block_of(to, bytes).pinned, "only device memory is cleared");
    add(stream, [=] { std::memset(to, 0, bytes); });
  }

  void launch(Stream stream, const cuda::Kernel& kernel) override {
    if (!streams_.recording()) ++calls_.direct_launches;
    add(stream, [=] { run_on_host(kernel); });
  }

  void follow(Stream follower, Stream leader) override { streams_.follow(follower, leader); }
  std::unique_ptr<cuda::Event> make_event() override { return std::make_unique<SimulatedEvent>(streams_); }

  cuda::Recording record(const std::function<void()>& work) override {
    return [this, recording = streams_.record(work)] {
      ++calls_.graph_launches;
      recording();
    };
  }

  std::optional<cuda::Routine> prepare(const cuda::Convolution& request) override {
    return cudnn_routine(request, request.bias || request.relu);
  }
  std::optional<cuda::Routine> prepare(const cuda::Normalization& request) override {
    if (request.addend && !request.relu) return std::nullopt;  // as cuDNN does
    return cudnn_routine(request, request.addend || request.relu);
  }
  std::optional<cuda::Routine> prepare(const cuda::MatrixProduct& request) override {
    if (request.batch > 65535) return std::nullopt;  // as cuBLASLt may
    return routine(request, request.bias || request.relu ? Libraries::all : Libraries::matrices);
  }

  cuda::Communicator::Id make_communicator_id() override { return make_simulated_id(); }
  std::unique_ptr<cuda::Communicator> join(const cuda::Communicator::Id& id, int index, int size) override {
    return join_simulated(id, index, size, streams_);
  }

 private:
  struct Block {
    std::int64_t bytes;
    bool pinned;
  };

  template <typename Work>
  void add(Stream stream, const Work& work) {
    streams_.add(stream, [work] { return work(), true; });
  }

  cuda::Memory take(Block block) {
    expect(!streams_.recording(), "a recording does not allocate");
    static constexpr std::align_val_t kAlignment{kWorkspaceAlignment};
    auto* memory = static_cast<std::byte*>(::operator new(block.bytes, kAlignment));
    std::memset(memory, 0xff, block.bytes);
    blocks_[memory] = block;
    return {memory, [this](std::byte* released) {
              for (const Stream stream : {Stream::compute, Stream::exchange, Stream::transfer}) {
                while (!streams_.reach(streams_.mark(stream))) {
                }
              }
              blocks_.erase(released);
              ::operator delete(released, kAlignment);
            }};
  }

  Block block_of(const void* address, std::int64_t bytes) const {
    const auto* first = static_cast<const std::byte*>(address);
    auto found = blocks_.upper_bound(first);
    expect(found != blocks_.begin(), "the device can reach this memory");
    --found;
    expect(first + bytes <= found->first + found->second.bytes, "the device can reach all of this memory");
    return found->second;
  }

  /// It scribbles on its scratch memory, as the real ones do.
  template <typename Request>
  std::optional<cuda::Routine> routine(const Request& request, Libraries least) {
    static constexpr std::int64_t kScratchBytes = 1000;
    if (options_.libraries > least) return std::nullopt;
    const auto run = [this, request](const cuda::Operands& operands, void* scratch) {
      if (!streams_.recording()) ++calls_.direct_launches;
      expect(!block_of(scratch, kScratchBytes).pinned, "scratch memory is on the device");
      add(Stream::compute, [=, this] {
        std::memset(scratch, 0xff, kScratchBytes);
        compute(request, operands);
        ++calls_.library_calls;
      });
    };
    return cuda::Routine{run, kScratchBytes};
  }

  template <typename Request>
  std::optional<cuda::Routine> cudnn_routine(const Request& request, bool fused) {
    if (options_.cudnn_takes && !options_.cudnn_takes(request)) return std::nullopt;
    return routine(request, fused ? Libraries::all : Libraries::unfused);
  }

  SimulatedGpuOptions options_;
  GpuCalls own_calls_;
  GpuCalls& calls_;
  SimulatedStreams streams_;
  std::map<const std::byte*, Block> blocks_;
};

}  // namespace

void run_on_host(const cuda::Kernel& kernel) { std::visit(HostRunner{}, kernel); }

std::unique_ptr<cuda::Device> make_simulated_gpu(const SimulatedGpuOptions& options) {
  return std::make_unique<SimulatedGpu>(options);
}

}  // namespace windlass::testing
