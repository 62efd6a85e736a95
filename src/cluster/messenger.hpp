#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cluster/doorbell.hpp"
#include "cluster/idleness.hpp"
#include "cluster/mpi.hpp"

namespace windlass {

/// What the main thread is doing, for the messenger to tell other ranks.
struct Activity {
  std::atomic<Seconds> timeout;
  std::atomic<int> waiting = 0;  // depths of nested calls
  std::atomic<int> patient = 0;
  std::atomic<std::uint64_t> advances = 0;

  bool works_patiently() const { return patient > 0 && waiting == 0; }

  // A request to stop, which the messenger passes on to one rank.
  std::atomic<const std::atomic<bool>*> stop_flag = nullptr;
  std::atomic<int> stop_listener = 0;

  bool wants_stop() const {
    const std::atomic<bool>* flag = stop_flag;
    return flag != nullptr && *flag;
  }
};

/// A thread that speaks for this rank while the main thread computes: it keeps transfers moving, tells the job that
/// long work is still alive, and answers when a rank whose deadline has passed asks who is there.
/// Where MPI allows no such thread, the main thread does all this, but only as it waits or shows progress.
class Messenger {
 public:
  enum class Answer : std::uint8_t { none, waiting, working };

  /// Moves this rank's transfers on, from either thread. Returns whether any are still under way.
  using Pump = std::function<bool()>;

  /// Collective. `die` gets any error of the thread, and must not return.
  Messenger(Mpi& mpi, const Activity& activity, std::function<void(const std::string&)> die);

  using PumpId = int;
  PumpId add_pump(Pump pump);

  /// Returns once that pump has stopped running.
  void remove_pump(PumpId id);

  /// Runs every pump. For the main thread.
  bool pump();

  /// For the main thread. Does the helper thread's talking, if there is no such thread.
  void stand_in();

  /// Collective, and the last call. Takes in every message that is under way, since one that outlived its communicator
  /// could arrive on a later one of the caller's.
  void fall_silent();

  /// Rises while any rank does patient work.
  std::uint64_t pulses() const { return pulses_; }

  bool heard_stop() const { return heard_stop_; }

  /// For a job that trains again after a run has stopped.
  void forget_stop() { heard_stop_ = told_stop_ = false; }

  /// Each rank's thread sends heartbeats to the next rank, in a ring. This is the rank that ours listens to.
  int neighbour() const { return (mpi_.rank() + mpi_.size() - 1) % mpi_.size(); }

  /// For how long we have listened to it in vain. Zero until its first beat.
  Seconds neighbours_silence() const { return silence_; }

  bool heard_a_claim() const { return lowest_claim_ < mpi_.size(); }

  /// Of the ranks that want to report an error at about the same time, one gets true.
  bool claim_the_report();

  /// Every rank's answer within a second.
  std::vector<Answer> call_the_roll();

 private:
  using Clock = std::chrono::steady_clock;

  /// Messages are empty; this is their tag.
  enum class Kind : std::uint8_t { beat, alive, pulse, claim, roll_call, waiting, working, stop };

  Seconds tick();
  bool run_pumps();
  void listen_for(Seconds time);
  void receive_all();
  void handle(Kind kind, int sender);
  void keep_the_beat();
  void send_pulses();
  void send(Kind kind, int rank);
  void send_to_all(Kind kind);

  Mpi& mpi_;
  const Activity& activity_;
  std::function<void(const std::string&)> die_;
  Communicator channel_;
  std::mutex pump_mutex_;
  std::map<PumpId, Pump> pumps_;
  PumpId next_pump_ = 0;
  std::atomic<bool> has_pump_ = false;
  TrafficSensor traffic_;
  std::atomic<std::uint64_t> pulses_ = 0;
  std::uint64_t advances_told_ = 0;
  bool pulse_owed_ = false;
  std::atomic<bool> told_stop_ = false;
  std::atomic<bool> heard_stop_ = false;
  bool heard_a_beat_ = false;
  std::atomic<Seconds> silence_{};
  Idleness idleness_;
  bool is_stuck_ = false;
  Clock::time_point last_beat_;
  Clock::time_point last_alive_;
  Clock::time_point last_pulse_;
  std::atomic<int> lowest_claim_;
  std::vector<std::atomic<Answer>> answers_;
  std::vector<std::int64_t> sent_;  // messages, by receiver; under MPI's lock
  std::int64_t received_ = 0;
  Clock::time_point last_stand_in_;
  std::optional<Ticker> ticker_;
};

}  // namespace windlass
