#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <thread>

namespace windlass::storage {

struct LeaseTimes {
  using Seconds = std::chrono::duration<double>;

  Seconds renewal{2};
  Seconds in_same_job{5};  // how long a holder on another host must be silent to count as dead, in the same Slurm job
  Seconds expiry{30};      // and otherwise
};

/// The sole use of a folder, among processes on any hosts. It needs neither locks nor renames, nor clocks that agree:
/// the holder keeps rewriting a file, and whoever sees that stop creates the file with the next number.
class Lease {
 public:
  /// Refuses a folder that a live process holds, naming it. A dead holder costs no wait if it was on this host or in
  /// an earlier start of this Slurm job, or has been silent for ten minutes.
  explicit Lease(std::string folder, LeaseTimes times = {});
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  /// Throws if another process has taken the folder, as it may while this one is frozen or cut off.
  /// The first asks the storage, and the second knows what the latest renewal found.
  void confirm() const;
  void require_held() const;

 private:
  bool is_held() const;
  void keep_renewing(const std::stop_token& stop);

  std::string folder_;
  LeaseTimes times_;
  std::int64_t number_ = 1;
  mutable std::atomic<bool> lost_ = false;
  std::jthread renewer_;
};

}  // namespace windlass::storage
