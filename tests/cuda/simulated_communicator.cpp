#include "cuda/simulated_communicator.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <span>
#include <string>

namespace windlass::testing {
namespace {

constexpr std::int64_t kMostFloats = std::int64_t{1} << 24;

struct Member {
  std::atomic<std::int64_t> arrivals;
  std::atomic<std::int64_t> count;
  std::array<float, kMostFloats> values;
};

class SimulatedCommunicator final : public cuda::Communicator {
 public:
  SimulatedCommunicator(const Id& id, int index, int size, SimulatedStreams& streams)
      : name_(reinterpret_cast<const char*>(id.data())), streams_(streams) {
    const std::size_t bytes = size * sizeof(Member);
    const int file = shm_open(name_.c_str(), O_CREAT | O_RDWR, 0600);
    expect(file >= 0 && ftruncate(file, static_cast<off_t>(bytes)) == 0, "shared memory opens");
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    expect(memory != MAP_FAILED, "shared memory maps");
    members_ = {static_cast<Member*>(memory), static_cast<std::size_t>(size)};
    own_ = &members_[index];
    ++own_->arrivals;
  }

  ~SimulatedCommunicator() override {
    streams_.abandon();
    shm_unlink(name_.c_str());
    munmap(members_.data(), members_.size_bytes());
  }
  SimulatedCommunicator(const SimulatedCommunicator&) = delete;
  SimulatedCommunicator& operator=(const SimulatedCommunicator&) = delete;

  // Like NCCL's, a sum is queued only some time after the call.
  bool ready() override {
    if (!joined_ && all_arrived()) joined_ = (shm_unlink(name_.c_str()), true);
    if (!pending_) return joined_;
    queue_sum(*std::exchange(pending_, std::nullopt));
    return false;
  }

  void sum(float* values, std::int64_t count) override {
    expect(joined_ && !pending_ && count <= kMostFloats, "a communicator is ready before it is used");
    pending_ = std::span(values, count);
  }

 private:
  bool all_arrived() const {
    return std::ranges::all_of(members_, [&](const Member& member) { return member.arrivals >= own_->arrivals; });
  }

  void queue_sum(std::span<float> values) {
    const auto then_meet = [this](const std::function<void()>& work) {
      streams_.add(cuda::Stream::exchange, [=, this] {
        work();
        ++own_->arrivals;
        return true;
      });
      streams_.add(cuda::Stream::exchange, [this] { return all_arrived(); });
    };
    then_meet([=, this] {
      std::ranges::copy(values, own_->values.begin());
      own_->count = std::ssize(values);
    });
    then_meet([=, this] {
      std::ranges::fill(values, 0);
      for (const Member& member : members_) {
        expect(member.count == std::ssize(values), "all members sum the same buckets");
        std::ranges::transform(values, member.values, values.begin(), std::plus());
      }
    });
  }

  std::string name_;
  SimulatedStreams& streams_;
  std::span<Member> members_;
  Member* own_;
  bool joined_ = false;
  std::optional<std::span<float>> pending_;
};

}  // namespace

cuda::Communicator::Id make_simulated_id() {
  cuda::Communicator::Id id{};
  const std::string name = fmt::format("/windlass-simulated-{}-{}", getpid(), std::random_device()());
  std::ranges::copy(std::as_bytes(std::span(name)), id.begin());
  return id;
}

std::unique_ptr<cuda::Communicator> join_simulated(const cuda::Communicator::Id& id, int index, int size,
                                                   SimulatedStreams& streams) {
  return std::make_unique<SimulatedCommunicator>(id, index, size, streams);
}

}  // namespace windlass::testing
