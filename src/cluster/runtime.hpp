#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cluster/doorbell.hpp"
#include "cluster/failure.hpp"
#include "cluster/layout.hpp"
#include "cluster/messenger.hpp"
#include "cluster/mpi.hpp"

namespace windlass {

class Cluster;

/// A rank's life in the job: MPI from start to end, waiting with a deadline, and ending together after an error.
/// Private to this folder, but for the library's entry.
class Runtime {
 public:
  /// Given a communicator, the job is its ranks, inside a running MPI program.
  Runtime(Seconds timeout, MPI_Comm callers);
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  JobLayout& layout() { return layout_; }
  const RankInfo& self() const { return layout_.ranks[rank_]; }
  bool alone() const { return layout_.ranks.size() == 1; }
  bool is_guest() const { return mpi_ && mpi_->is_guest(); }

  /// These two exist unless the rank is alone.
  Mpi& mpi() { return *mpi_; }
  Messenger& messenger() { return *messenger_; }

  void set_timeout(Seconds timeout);
  Seconds timeout() const { return activity_.timeout; }

  /// Holds a resource until the job ends, when all are released, the newest first. Releasing windows and communicators
  /// is collective, so it must not depend on how each rank happens to unwind.
  template <typename Resource>
  Resource& keep(Resource resource) {
    auto kept = std::make_shared<Resource>(std::move(resource));
    kept_.push_back(kept);
    return *kept;
  }

  /// Collective. Runs `work`, and then releases what that has kept.
  void scoped(const std::function<void()>& work);

  /// `doorbells[i]` belongs to `host_ranks[i]`.
  void install_doorbells(std::span<const int> host_ranks, std::span<Doorbell> doorbells);

  /// Makes a rank that is waiting look again now. A rank of another host finds out by polling.
  void wake(int rank);

  /// Returns once `done`, or ends the job at the deadline.
  void wait(const std::function<bool()>& done, std::string_view what, int peer = kNoRank);
  void wait(MPI_Request& request, std::string_view what, int peer = kNoRank);

  /// Likewise with short naps only, and also when alone.
  void poll(const std::function<bool()>& done, std::string_view what);

  /// Waits for all ranks, as every blocking call on the whole job must first.
  void meet(std::string_view what);

  void relay_stop(const std::atomic<bool>* flag, int listener) {
    if (messenger_) messenger_->forget_stop();
    activity_.stop_listener = listener;
    activity_.stop_flag = flag;
  }
  bool stop_requested() const { return activity_.wants_stop() || (messenger_ && messenger_->heard_stop()); }

  void on_error(std::function<void(const std::string&)> observer);

  void patiently(const std::function<void()>& work);
  void show_progress();

  /// Collective. Returns if `stage` succeeded on all ranks; otherwise prints one error, and throws JobStopped or
  /// aborts.
  void settle(const std::function<void()>& stage);

 private:
  enum class Pulses : std::uint8_t { ignore, restart_the_deadline };

  bool wait_for(const std::function<bool()>& done, Seconds limit, Pulses pulses);
  Seconds nap_after(Seconds quiet) const;
  Seconds look_out();
  std::string findings_of(const std::vector<Messenger::Answer>& answers) const;
  std::string awaited_now();
  void report(const std::string& message) const;
  [[noreturn]] void abort_job(int status, const std::function<std::string()>& message);
  [[noreturn]] void die(const std::string& message) const;

  JobLayout layout_;
  int rank_ = 0;
  bool one_host_ = true;
  Seconds spin_{};
  Activity activity_;
  mutable std::mutex observer_mutex_;
  std::function<void(const std::string&)> error_observer_;
  Doorbell private_doorbell_;
  std::vector<Doorbell*> doorbells_;  // by rank; null for those of other hosts
  std::optional<Watchdog> watchdog_;
  std::optional<Mpi> mpi_;
  std::optional<Communicator> verdicts_;
  std::optional<Messenger> messenger_;
  std::vector<std::shared_ptr<void>> kept_;
  std::mutex awaited_mutex_;
  std::string_view awaited_;  // by the main thread, if it is in `wait`
  std::atomic<bool> aborting_ = false;
  int looks_since_stop_ = 0;
  std::optional<Ticker> lookout_;
};

/// `run_ranks`, as a guest on a caller's communicator unless that is null.
int run_ranks_of(MPI_Comm callers, Seconds timeout, const std::function<int(Cluster&)>& program);

}  // namespace windlass
