#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "backend/cuda/device.hpp"

namespace windlass::cuda {

/// Returns once `done`, or ends the job at a deadline, naming `what`.
using Wait = std::function<void(const std::function<bool()>& done, std::string_view what)>;

struct GpuOptions {
  Precision precision = Precision::tf32;
  Wait wait;
  std::int64_t smallest_bucket = std::int64_t{1} << 18;  // in floats
};

/// Device memory that some work is about to take.
struct MemoryNeed {
  std::int64_t fixed = 0;
  std::int64_t for_batch = 0;  // grows in step with the batch
  std::int64_t batch = 1;
};

/// Memory that programs take turns with. When it must grow, those that hold the old block keep that, since their
/// recorded graphs point into it.
struct SharedMemory {
  Memory memory;
  std::int64_t bytes = 0;

  /// What asking for `wanted` bytes would allocate.
  std::int64_t cost_of(std::int64_t wanted) const { return memory && wanted <= bytes ? 0 : wanted; }
};

/// A device, and what all work on it shares.
class Gpu {
 public:
  Gpu(std::unique_ptr<Device> device, GpuOptions options);

  Device& device() const { return *device_; }
  const GpuOptions& options() const { return options_; }

  /// Refuses, with the size needed and the batch that would fit, unless there is room.
  void require_room(const MemoryNeed& need) const;

  Memory allocate(std::int64_t bytes) const;
  Memory allocate_pinned(std::int64_t bytes) const;
  Memory at_least(SharedMemory& shared, std::int64_t bytes, bool pinned = false) const;

  /// Spins for a moment first: a small net's step is shorter than a nap.
  void wait(const std::function<bool()>& done, std::string_view what) const;

  /// Waits for all that the stream has been given.
  void finish(Stream stream) const;

  /// Blocking copies from and to any host memory, in order with the compute stream.
  void upload(void* to, std::span<const std::byte> from);
  void download(std::span<std::byte> to, const void* from);

 private:
  // Declared first, since all else must be released before it.
  std::unique_ptr<Device> device_;
  GpuOptions options_;
  std::unique_ptr<Event> finished_;
  SharedMemory staging_;

 public:
  SharedMemory workspace;
  SharedMemory arenas;
  SharedMemory pinned_arenas;
  const void* last_program = nullptr;  // whose values are in `arenas`

  /// For people: where our own slower kernels stand in for a library.
  std::set<std::string> fallbacks;
};

/// Runs the same work again and again. The first time it is queued call by call, which lets the libraries load and
/// allocate what they need. From then on it is one recorded graph.
class Replay {
 public:
  void run(Device& device, const std::function<void()>& work) {
    if (!std::exchange(warm_, true)) {
      work();
      return;
    }
    if (!recording_) recording_ = device.record(work);
    recording_();
  }

 private:
  bool warm_ = false;
  Recording recording_;
};

/// Lays arrays out in one allocation.
class Packing {
 public:
  /// The new array's offset.
  std::int64_t add(std::int64_t bytes);
  std::int64_t bytes() const { return bytes_; }

 private:
  std::int64_t bytes_ = 0;
};

template <typename T>
T* at_offset(const Memory& memory, std::int64_t offset = 0) {
  return reinterpret_cast<T*>(memory.get() + offset);
}

constexpr std::int64_t float_bytes(std::int64_t count) { return count * static_cast<std::int64_t>(sizeof(float)); }

}  // namespace windlass::cuda
