#pragma once

#include <mpi.h>

#include <cstddef>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "cluster/watchdog.hpp"

namespace windlass {

class MpiError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void check_mpi(int code, const char* what);

/// An element count, which MPI 3.1 takes as an int.
int mpi_count(std::size_t count);

/// The started MPI library. Every call goes through it, so that one thread at a time is inside and none for ever.
class Mpi {
 public:
  /// Starts MPI; or, given a communicator of a running program, is a guest there and works on a copy of it.
  Mpi(Watchdog& watchdog, MPI_Comm callers);
  ~Mpi();
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;

  /// The job's ranks.
  MPI_Comm world() const { return world_; }
  bool is_guest() const { return world_ != MPI_COMM_WORLD; }

  /// A guest's caller may be inside MPI at any moment, so only MPI_THREAD_MULTIPLE leaves room for another thread.
  bool allows_another_thread() const { return allows_another_thread_; }

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Runs `function`, which returns MPI's error code. `peer` is the one rank that it may wait for, if there is one.
  template <typename Function>
  void call(const char* what, const Function& function, int peer = kNoRank) {
    check_mpi(try_call(what, function, peer), what);
  }

  /// For destructors, which can do nothing about an error.
  template <typename Function>
  int try_call(const char* what, const Function& function, int peer = kNoRank) {
    const std::scoped_lock lock(mutex_);
    const Watchdog::Watch watch(watchdog_, what, peer);
    return function();
  }

  /// Also drives progress.
  bool completed(MPI_Request& request);

 private:
  Watchdog& watchdog_;
  std::mutex mutex_;
  MPI_Comm world_ = MPI_COMM_WORLD;
  bool allows_another_thread_ = true;
  int rank_ = 0;
  int size_ = 0;
};

/// Making and destroying one are collective.
class Communicator {
 public:
  /// The ranks that give the same `color`, in their order. MPI_UNDEFINED joins none.
  static Communicator split(Mpi& mpi, int color);

  /// The ranks that can share memory with this one.
  static Communicator of_host(Mpi& mpi);

  Communicator(Communicator&& other) noexcept
      : mpi_(other.mpi_), handle_(std::exchange(other.handle_, MPI_COMM_NULL)) {}
  Communicator& operator=(Communicator&&) = delete;
  ~Communicator();

  MPI_Comm get() const { return handle_; }

 private:
  explicit Communicator(Mpi& mpi) : mpi_(&mpi) {}

  Mpi* mpi_;
  MPI_Comm handle_ = MPI_COMM_NULL;
};

}  // namespace windlass
