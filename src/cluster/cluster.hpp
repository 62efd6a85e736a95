#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string_view>

#include "base/host_group.hpp"
#include "cluster/group.hpp"
#include "cluster/layout.hpp"

namespace windlass {

inline constexpr std::chrono::duration<double> kDefaultTimeout = std::chrono::minutes(5);

/// This rank's view of the job. Use it only from the thread that `run_ranks` started on.
class Cluster {
 public:
  /// Collective; `run_ranks` makes it.
  explicit Cluster(Runtime& runtime);

  /// How long any one wait may last before the job ends with a message that names the ranks at fault.
  void set_timeout(std::chrono::duration<double> timeout);
  std::chrono::duration<double> timeout() const;

  /// Collective. Makes the first `servers` ranks servers; until then all are workers. Refuses a count that leaves no
  /// worker or that differs between ranks. A change makes earlier results of `peers` and `host_peers` invalid.
  void assign_roles(int servers);

  const JobLayout& layout() const;
  const RankInfo& self() const;

  /// Whether the job runs on a caller's communicator, in a process whose MPI and signals are not ours.
  bool is_guest() const;

  int default_threads() const { return layout().default_threads(self().rank); }

  const Group& everyone() const { return everyone_; }
  const Group& host() const { return host_; }

  /// The ranks of this rank's role: on a worker, the workers.
  const Group& peers() const { return peers_; }

  /// The ranks of this rank's role on its host.
  HostGroup& host_peers() const { return *host_peers_; }

  /// Collective over all ranks, servers too. Runs a set-up stage `patiently`, and returns once it has succeeded
  /// everywhere. If it throws anywhere, the error is printed once and every rank unwinds to `run_ranks`, by an
  /// exception that is no std::exception and must not be swallowed. The stage may use collectives.
  void together(const std::function<void()>& stage);

  /// Collective over all ranks. Runs `work`, and then frees the windows, shared memory and groups that it made, which
  /// otherwise last until the job ends. It may not change the roles.
  void scoped(const std::function<void()>& work);

  /// Not collective. Runs long work, such as validating or saving, during which no rank's deadline passes as long as
  /// this process lives and is not itself waiting.
  void patiently(const std::function<void()>& work);

  /// Starts every rank's deadline afresh, soon. For work that advances for long without a word to any other rank.
  void show_progress();

  /// Returns once another rank has made `done` true, giving up the core meanwhile, or ends the job at the deadline.
  void wait(const std::function<bool()>& done, std::string_view what);

  /// The same for what no rank announces, such as a GPU's work. It looks often, and a job of one rank may use it too.
  void poll(const std::function<bool()>& done, std::string_view what);

  /// Once `*flag` is set, as by a signal's handler, `stop_requested` is true on this rank and soon on the first worker.
  /// The flag must last as long as the process. Null ends the watch.
  void relay_stop(const std::atomic<bool>* flag);
  bool stop_requested() const;

  /// If this rank is the one to print the job's error, `observer` gets it too, on any thread. It may not throw.
  void on_error(std::function<void(const std::string& message)> observer);

  /// Makes this host's waiting ranks look again now.
  void wake_host();

  /// Collective over all ranks. The ranks that are `wanted` form a group, and each other rank one of its own.
  Group form_group(const std::function<bool(const RankInfo&)>& wanted) const;

 private:
  Runtime* runtime_;
  Group everyone_;
  Group host_;
  Group peers_;
  std::unique_ptr<HostGroup> host_peers_;
};

/// Joins the job, runs `program`, waits for all ranks and returns the exit status. Call it once, from `main`, before
/// any thread starts. Without a launcher the job is this process alone, and MPI is never started.
///
/// The status is what `program` returned; or, if it threw on any rank, 2 for an InputError and otherwise 1. The error
/// is printed once to stderr as "windlass: MESSAGE", with the rank, role and host unless all ranks failed. Where other
/// ranks are still at work, the job is aborted with that status.
int run_ranks(const std::function<int(Cluster&)>& program);

}  // namespace windlass
