#include "cluster/mailboxes.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <vector>

#include "base/pages.hpp"
#include "base/portable.hpp"
#include "cluster/runtime.hpp"
#include "cluster/shared_memory.hpp"
#include "cluster/window.hpp"

namespace windlass {
namespace {

constexpr std::int64_t kLineFloats = 16;  // the counter has a cache line to itself
constexpr std::int64_t kFirstRoundFloats = 1 << 17;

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
///
/// Traffic to each target goes in rounds: Put the counters of the last round's parcels and the payloads of the new
/// ones, then flush. A flush spins inside MPI, which over TCP would take a core for the whole transfer. So each round
/// ends with a Get of one unused word, which can be polled, and the flush is held back until that has returned.
/// Open MPI's flush of one target waits for the transfers to all, so the rounds of all targets end together.
class Mailboxes::Courier {
 public:
  /// `echoes` has two floats for each rank, since a round may have two Gets.
  Courier(Runtime& runtime, MPI_Win window, std::span<float> echoes)
      : runtime_(runtime), mpi_(runtime.mpi()), window_(window), echoes_(echoes) {
    pump_ = runtime_.messenger().add_pump([this] { return pump(); });
  }
  ~Courier() { runtime_.messenger().remove_pump(pump_); }
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;

  void send(const float* payload, const Slot& to) {
    const std::scoped_lock lock(outbox_mutex_);
    outbox_.push_back({.payload = payload, .to = to});
    ++unsent_;
    ++unconfirmed_;
  }

  void hurry() { runtime_.messenger().pump(); }
  bool all_sent() const { return unsent_ == 0; }
  bool all_confirmed() const { return unconfirmed_ == 0; }

 private:
  struct Parcel {
    const float* payload;
    Slot to;
  };

  struct Target {
    std::vector<Parcel> queued;
    std::vector<Parcel> travelling;
    std::int64_t announced = 0;                     // parcels whose counters are travelling
    std::map<std::int64_t, std::int64_t> counters;  // by slot
    std::int64_t round_floats = kFirstRoundFloats;
    std::chrono::steady_clock::time_point round_start;
    bool round_was_full = false;
    bool in_round = false;
  };

  bool pump() {
    {
      const std::scoped_lock lock(outbox_mutex_);
      for (const auto& parcel : outbox_) targets_[parcel.to.rank].queued.push_back(parcel);
      outbox_.clear();
    }
    // Software RMA completes only while its target is inside MPI.
    mpi_.call("MPI_Iprobe", [this] {
      int found = 0;
      return MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, mpi_.world(), &found, MPI_STATUS_IGNORE);
    });
    end_rounds();
    for (auto& [rank, target] : targets_) {
      // A round of counters alone takes payloads on board. Its echo may be stuck behind the target's own payloads, and
      // the link's two directions would take turns from then on.
      if (!target.in_round || target.travelling.empty()) start_round(rank, target);
    }
    return !all_confirmed();
  }

  void end_rounds() {
    if (requests_.empty()) return;
    for (; !requests_.empty(); requests_.pop_back()) {
      if (!mpi_.completed(requests_.back())) return;
    }
    for (auto& [rank, target] : targets_) {
      if (target.in_round) end_round(rank, target);
    }
  }

  void end_round(int rank, Target& target) {
    mpi_.call("MPI_Win_flush", [&] { return MPI_Win_flush(rank, window_); }, rank);
    unconfirmed_ -= std::exchange(target.announced, 0);
    target.in_round = false;
  }

  void start_round(int rank, Target& target) {
    if (target.travelling.empty() && target.queued.empty()) return;
    float* echoed = &echoes_[2 * rank + (std::exchange(target.in_round, true) ? 1 : 0)];
    for (const auto& [payload, to] : target.travelling) {
      put(std::as_bytes(std::span(&++target.counters[to.offset], 1)), rank, to.offset);
    }
    target.announced += std::ssize(target.travelling);
    unsent_ -= std::ssize(target.travelling);
    target.travelling = take_next_parcels(target);
    for (const auto& [payload, to] : target.travelling) {
      put(std::as_bytes(std::span(payload, to.size)), rank, to.offset + kLineFloats);
    }
    const auto echo = [&] {
      return MPI_Rget(echoed, 1, MPI_FLOAT, rank, displacement(kLineFloats - 1), 1, MPI_FLOAT, window_,
                      &requests_.emplace_back());
    };
    mpi_.call("MPI_Rget", echo, rank);
  }

  /// Rounds grow or shrink until they take 5 to 20 ms. Longer ones fill the network's queues and hold up the traffic
  /// that comes the other way, and no parcel is announced before its round has ended.
  static std::vector<Parcel> take_next_parcels(Target& target) {
    using std::chrono::milliseconds;
    const auto now = std::chrono::steady_clock::now();
    if (const auto took = now - std::exchange(target.round_start, now); target.round_was_full) {
      if (took < milliseconds(5)) target.round_floats *= 2;
      if (took > milliseconds(20)) target.round_floats = std::max(target.round_floats / 2, kFirstRoundFloats);
    }
    auto end = target.queued.begin();
    for (std::int64_t floats = 0; end != target.queued.end() && floats < target.round_floats; ++end)
      floats += end->to.size;
    std::vector<Parcel> parcels(target.queued.begin(), end);
    target.queued.erase(target.queued.begin(), end);
    target.round_was_full = !target.queued.empty();
    return parcels;
  }

  void put(std::span<const std::byte> bytes, int rank, std::int64_t offset) {
    if (bytes.empty()) return;
    const int count = mpi_count(bytes.size());
    const auto start = [&] {
      return MPI_Rput(bytes.data(), count, MPI_BYTE, rank, displacement(offset), count, MPI_BYTE, window_,
                      &requests_.emplace_back());
    };
    mpi_.call("MPI_Rput", start, rank);
  }

  Runtime& runtime_;
  Mpi& mpi_;
  MPI_Win window_;
  std::span<float> echoes_;
  Messenger::PumpId pump_ = 0;
  std::mutex outbox_mutex_;
  std::vector<Parcel> outbox_;
  std::map<int, Target> targets_;
  std::vector<MPI_Request> requests_;  // of the rounds under way
  std::atomic<std::int64_t> unsent_ = 0;
  std::atomic<std::int64_t> unconfirmed_ = 0;
};

Mailboxes::Mailboxes(const Group& everyone, std::int64_t floats) {
  Runtime& runtime = everyone.runtime();
  const auto echoes = runtime.keep(Pages(2 * everyone.size() * sizeof(float))).as<float>();  // outlives any transfer
  const Window& window = Window::create(everyone, Window::Reach::network, displacement(std::max(floats, kLineFloats)));
  require_unified_memory(runtime.mpi(), window.get());
  memory_ = view_as<float>(window.memory());
  courier_ = std::make_unique<Courier>(runtime, window.get(), echoes);
}

Mailboxes::~Mailboxes() = default;

void Mailboxes::send(const float* payload, const Slot& to) { courier_->send(payload, to); }

void Mailboxes::hurry() { courier_->hurry(); }

bool Mailboxes::all_sent() const { return courier_->all_sent(); }

bool Mailboxes::all_confirmed() const { return courier_->all_confirmed(); }

// A Put need not be atomic, but any byte of a counter changes only after the payload has been flushed.
std::int64_t Mailboxes::deliveries(const Slot& slot) const {
  return std::atomic_ref(*reinterpret_cast<std::int64_t*>(&memory_[slot.offset])).load();
}

std::span<float> Mailboxes::payload(const Slot& slot) const {
  return memory_.subspan(slot.offset + kLineFloats, slot.size);
}

}  // namespace windlass
