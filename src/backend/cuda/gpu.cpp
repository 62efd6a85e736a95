#include "backend/cuda/gpu.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/fail.hpp"
#include "graph/placement.hpp"

namespace windlass::cuda {
namespace {

constexpr std::int64_t kStagingBytes = std::int64_t{1} << 23;

std::string size_text(std::int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes) : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

}  // namespace

Gpu::Gpu(std::unique_ptr<Device> device, GpuOptions options)
    : device_(std::move(device)), options_(std::move(options)), finished_(device_->make_event()) {}

void Gpu::require_room(const MemoryNeed& need) const {
  const std::int64_t free = device_->free_bytes();
  // Graphs, NCCL's buffers and the libraries' kernels come later.
  const std::int64_t spare = std::min(free / 16, std::int64_t{1} << 30);
  const std::int64_t total = need.fixed + need.for_batch + spare;
  if (total <= free) return;

  // Scratch memory and padding do not shrink quite in step, hence the margin.
  const auto room = static_cast<double>(free - spare - need.fixed);
  const auto fitting =
      static_cast<std::int64_t>(0.9 * room / static_cast<double>(need.for_batch + 1) * static_cast<double>(need.batch));
  refuse("out of GPU memory: a batch of {} needs {}, and the {} has {} free. {}", need.batch, size_text(total),
         device_->name(), size_text(free),
         fitting >= 1 ? fmt::format("A batch of {0} would fit: train with --micro-batch {0}, which keeps the global "
                                    "batch, or test with --batch {0}",
                                    fitting)
                      : "Not even one sample would fit");
}

Memory Gpu::allocate(std::int64_t bytes) const {
  Memory memory = device_->allocate(bytes);
  if (!memory) {
    throw std::runtime_error(fmt::format("out of GPU memory: {} more is needed, and the {} has {} free",
                                         size_text(bytes), device_->name(), size_text(device_->free_bytes())));
  }
  return memory;
}

Memory Gpu::allocate_pinned(std::int64_t bytes) const {
  Memory memory = device_->allocate_pinned(bytes);
  if (!memory) throw std::runtime_error(fmt::format("could not pin {} of this host's memory", size_text(bytes)));
  return memory;
}

Memory Gpu::at_least(SharedMemory& shared, std::int64_t bytes, bool pinned) const {
  if (!shared.memory || bytes > shared.bytes) {
    shared.memory.reset();
    shared = {pinned ? allocate_pinned(bytes) : allocate(bytes), bytes};
  }
  return shared.memory;
}

void Gpu::wait(const std::function<bool()>& done, std::string_view what) const {
  const auto stop = std::chrono::steady_clock::now() + std::chrono::milliseconds(2);
  while (std::chrono::steady_clock::now() < stop) {
    if (done()) return;
  }
  options_.wait(done, what);
}

void Gpu::finish(Stream stream) const {
  finished_->record(stream);
  wait([&] { return finished_->passed(); }, "the GPU");
}

void Gpu::upload(void* to, std::span<const std::byte> from) {
  for (std::int64_t done = 0; done < std::ssize(from); done += kStagingBytes) {
    const std::int64_t bytes = std::min(kStagingBytes, std::ssize(from) - done);
    const Memory staging = at_least(staging_, bytes, true);
    std::memcpy(staging.get(), &from[done], bytes);
    device_->copy(Stream::compute, static_cast<std::byte*>(to) + done, staging.get(), bytes);
    finish(Stream::compute);
  }
}

void Gpu::download(std::span<std::byte> to, const void* from) {
  for (std::int64_t done = 0; done < std::ssize(to); done += kStagingBytes) {
    const std::int64_t bytes = std::min(kStagingBytes, std::ssize(to) - done);
    const Memory staging = at_least(staging_, bytes, true);
    device_->copy(Stream::compute, staging.get(), static_cast<const std::byte*>(from) + done, bytes);
    finish(Stream::compute);
    std::memcpy(&to[done], staging.get(), bytes);
  }
}

std::int64_t Packing::add(std::int64_t bytes) {
  return std::exchange(bytes_, round_up(bytes_ + bytes, kWorkspaceAlignment));
}

}  // namespace windlass::cuda
