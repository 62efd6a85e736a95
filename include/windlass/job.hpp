#pragma once

#include <mpi.h>

#include <functional>
#include <span>

#include "windlass/error.hpp"

namespace windlass {

class Cluster;
class TableService;

struct JobOptions {
  int servers = 0;               // the first so many ranks hold parameters, and the others work
  double timeout_seconds = 300;  // of any one wait; after it, the job ends and names the ranks at fault
};

/// This rank's place among those that `run` joined. Use it from the thread that called `run`.
class Job {
 public:
  Job(Cluster& cluster, TableService& tables) : cluster_(&cluster), tables_(&tables) {}

  int rank() const;
  int servers() const;
  int workers() const;
  bool is_worker() const;

  /// Among the ranks of this rank's role, from 0.
  int index() const;

  /// True on one rank, which is the one to print and write results.
  bool is_first_worker() const { return is_worker() && index() == 0; }

  /// Collective over the workers. Replaces `values` with their sums: the same bits on each worker, and on every run.
  void sum(std::span<double> values) const;

  /// Collective over the workers.
  void barrier() const;

  /// Runs work that may keep other ranks waiting for longer than the time-out.
  void patiently(const std::function<void()>& work) const;

  /// For Windlass's own code.
  Cluster& cluster() const { return *cluster_; }
  TableService& tables() const { return *tables_; }

 private:
  Cluster* cluster_;
  TableService* tables_;
};

/// Runs `program` on every rank, servers too, and returns an exit status once all have ended it: 0, or 2 after an
/// InputError, or 1 after another exception, whose message is printed once. An exception on some ranks while others
/// are still at work aborts the job with that status, the message and the rank.
///
/// The ranks are all that the launcher started; without a launcher, this process is alone. If MPI is not yet running,
/// `run` starts and ends it, and `program` may not call it. Nothing that was made from the Job may outlive `program`.
int run(const JobOptions& options, const std::function<void(Job&)>& program);

/// The same for the ranks of a communicator, inside a running MPI program, any number of times. It leaves MPI and the
/// communicator as they were, and `program` may use both. Any thread level will do, but only MPI_THREAD_MULTIPLE lets
/// transfers between hosts go on while a rank computes, and lets `patiently` outlast the time-out.
int run(MPI_Comm communicator, const JobOptions& options, const std::function<void(Job&)>& program);

}  // namespace windlass
