#pragma once

// The boundary between the program and the module that holds NVIDIA's libraries. The module decides nothing: what runs,
// where and in which order is settled on this side, where tests can follow it without a GPU.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "backend/cuda/kernels/kernel.hpp"
#include "backend/cuda/routines.hpp"

namespace windlass::cuda {

/// Work on one stream runs in order. Streams are independent until one follows another.
enum class Stream : std::uint8_t {
  compute,
  exchange,  // sums and applies gradients beside backward
  transfer,  // to and from the host
};
inline constexpr std::size_t kStreamCount = 3;

/// Aligned to kWorkspaceAlignment. Releasing it waits for all queued work.
using Memory = std::shared_ptr<std::byte>;

/// Lets the host see how far a stream has come.
class Event {
 public:
  virtual ~Event() = default;
  virtual void record(Stream stream) = 0;

  /// Whether the work before the latest `record`, if any, is done. Never blocks. Throws if the device has failed.
  virtual bool passed() = 0;
};

/// Queues recorded work on the compute stream, as one launch.
using Recording = std::function<void()>;

/// The workers' NCCL communicator. No call blocks. Destroy the recordings that use it first.
class Communicator {
 public:
  using Id = std::array<std::byte, 128>;

  /// Abandons whatever is unfinished.
  virtual ~Communicator() = default;

  /// Whether joining, or the latest `sum`, has been carried out or queued. Until then, call nothing else on this or on
  /// the exchange stream. Throws if a peer or the network has failed.
  virtual bool ready() = 0;

  /// Collective, in place, on the exchange stream.
  virtual void sum(float* values, std::int64_t count) = 0;
};

/// One GPU, for one thread. It must outlive all that it makes. Calls that take a stream only queue their work.
class Device {
 public:
  virtual ~Device() = default;

  /// Such as "NVIDIA H100 80GB HBM3".
  virtual std::string name() const = 0;

  /// The same for two processes of a host only if they share the GPU.
  virtual std::string bus_id() const = 0;

  virtual std::int64_t free_bytes() const = 0;

  /// Null if there is no room.
  virtual Memory allocate(std::int64_t bytes) = 0;
  virtual Memory allocate_pinned(std::int64_t bytes) = 0;

  /// Each end is device or pinned memory.
  virtual void copy(Stream stream, void* to, const void* from, std::int64_t bytes) = 0;
  virtual void clear(Stream stream, void* to, std::int64_t bytes) = 0;
  virtual void launch(Stream stream, const Kernel& kernel) = 0;

  /// What `follower` is given from now on waits for what `leader` has been given so far.
  virtual void follow(Stream follower, Stream leader) = 0;

  virtual std::unique_ptr<Event> make_event() = 0;

  /// Records what `work` queues, without running it. Another stream must follow the compute stream before it is used,
  /// and be followed by it afterwards. `work` may neither allocate nor use events.
  virtual Recording record(const std::function<void()>& work) = 0;

  /// Nothing if the library has no deterministic way to do it at that precision.
  virtual std::optional<Routine> prepare(const Convolution& request) = 0;
  virtual std::optional<Routine> prepare(const Normalization& request) = 0;
  virtual std::optional<Routine> prepare(const MatrixProduct& request) = 0;

  /// One member makes the id, and all join with it.
  virtual Communicator::Id make_communicator_id() = 0;
  virtual std::unique_ptr<Communicator> join(const Communicator::Id& id, int index, int size) = 0;
};

/// Differs between a program and a module whose kernels do not match.
inline constexpr std::uint64_t kKernelsFingerprint = []<typename... Kernels>(const std::variant<Kernels...>*) {
  RandomKey key;
  ((key = key.fork(sizeof(Kernels))), ...);
  return key.bits;
}(static_cast<const Kernel*>(nullptr));

struct Module {
  std::uint64_t fingerprint;

  /// Opens visible GPU number `place`, counting round. Throws std::runtime_error with the reason if there is none.
  std::unique_ptr<Device> (*open)(int place);
};

/// The module's one exported symbol, a Module. Raise the number with any change to this file or to routines.hpp.
inline constexpr const char* kModuleSymbol = "windlass_cuda_module_v1";

}  // namespace windlass::cuda
