#include "cluster/mailboxes.hpp"

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "base/portable.hpp"
#include "cluster/runtime.hpp"
#include "cluster/shared_memory.hpp"
#include "cluster/window.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kLineFloats = 16;  // the counter has a cache line to itself

MPI_Aint displacement(std::int64_t floats) { return floats * static_cast<MPI_Aint>(sizeof(float)); }

/// Receivers read counters and payloads with plain loads.
void require_unified_memory(Mpi& mpi, MPI_Win window) {
  int* model = nullptr;
  int found = 0;
  mpi.call("MPI_Win_get_attr", [&] { return MPI_Win_get_attr(window, MPI_WIN_MODEL, &model, &found); });
  if (found == 0 || *model != MPI_WIN_UNIFIED) throw MpiError("this MPI library's windows are not MPI_WIN_UNIFIED");
}

}  // namespace

std::int64_t Slot::end() const { return offset + kLineFloats + round_up(size, kLineFloats); }

/// Carries parcels from whichever thread is free. `send` never touches MPI, so it never waits behind a flush.
class Mailboxes::Courier {
 public:
  Courier(Runtime& runtime, MPI_Win window) : runtime_(runtime), mpi_(runtime.mpi()), window_(window) {
    runtime_.messenger().set_pump([this] { return pump(); });
  }
  ~Courier() { runtime_.messenger().set_pump({}); }
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;

  void send(const float* payload, const Slot& to) {
    const std::scoped_lock lock(outbox_mutex_);
    outbox_.push_back({.payload = payload, .to = to});
    ++undelivered_;
  }

  bool all_sent() const { return undelivered_ == 0; }

 private:
  struct Parcel {
    const float* payload;
    Slot to;
    MPI_Request put = MPI_REQUEST_NULL;
  };

  bool pump() {
    std::vector<Parcel> fresh;
    {
      const std::scoped_lock lock(outbox_mutex_);
      fresh.swap(outbox_);
    }
    for (const auto& parcel : fresh) queues_[parcel.to.rank].push_back(parcel);
    std::erase_if(queues_, [](const auto& entry) { return entry.second.empty(); });
    for (auto& [rank, queue] : queues_) advance(queue);
    // Software RMA completes only while its target is inside MPI.
    mpi_.call("MPI_Iprobe", [] {
      int found = 0;
      return MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    });
    return !all_sent();
  }

  // A flush blocks until every Put to its target has landed. With one parcel per target under way, and the flush held
  // back until that Put has left, it blocks for a round trip and not for a transfer.
  void advance(std::deque<Parcel>& queue) {
    for (; !queue.empty(); queue.pop_front()) {
      Parcel& parcel = queue.front();
      if (parcel.to.size > 0) {
        if (parcel.put == MPI_REQUEST_NULL) start_put(parcel);
        if (!mpi_.completed(parcel.put)) return;
        flush(parcel.to.rank);
      }
      raise_counter(parcel.to);
      --undelivered_;
    }
  }

  void start_put(Parcel& parcel) {
    const Slot& to = parcel.to;
    const int count = mpi_count(to.size);
    const auto put = [&] {
      return MPI_Rput(parcel.payload, count, MPI_FLOAT, to.rank, displacement(to.offset + kLineFloats), count,
                      MPI_FLOAT, window_, &parcel.put);
    };
    mpi_.call("MPI_Rput", put, to.rank);
  }

  void raise_counter(const Slot& to) {
    static constexpr std::int64_t kOne = 1;
    const auto add = [&] {
      return MPI_Accumulate(&kOne, 1, MPI_INT64_T, to.rank, displacement(to.offset), 1, MPI_INT64_T, MPI_SUM, window_);
    };
    mpi_.call("MPI_Accumulate", add, to.rank);
    flush(to.rank);
  }

  void flush(int rank) {
    mpi_.call("MPI_Win_flush", [&] { return MPI_Win_flush(rank, window_); }, rank);
  }

  Runtime& runtime_;
  Mpi& mpi_;
  MPI_Win window_;
  std::mutex outbox_mutex_;
  std::vector<Parcel> outbox_;
  std::map<int, std::deque<Parcel>> queues_;  // by target
  std::atomic<std::int64_t> undelivered_ = 0;
};

Mailboxes::Mailboxes(const Group& everyone, std::int64_t floats) {
  const Window& window = Window::create(everyone, Window::Reach::network, displacement(floats + kLineFloats));
  require_unified_memory(everyone.runtime().mpi(), window.get());
  memory_ = view_as<float>(window.memory());
  courier_ = std::make_unique<Courier>(everyone.runtime(), window.get());
}

Mailboxes::~Mailboxes() = default;

void Mailboxes::send(const float* payload, const Slot& to) { courier_->send(payload, to); }

bool Mailboxes::all_sent() const { return courier_->all_sent(); }

std::int64_t Mailboxes::deliveries(const Slot& slot) const {
  return std::atomic_ref(*reinterpret_cast<std::int64_t*>(&memory_[slot.offset])).load();
}

std::span<float> Mailboxes::payload(const Slot& slot) const {
  return memory_.subspan(slot.offset + kLineFloats, slot.size);
}

}  // namespace windlass
