#include "windlass/job.hpp"

#include "cluster/cluster.hpp"
#include "cluster/runtime.hpp"
#include "launch/spec.hpp"
#include "library/calls.hpp"
#include "ps/table_service.hpp"

namespace windlass {
namespace {

bool mpi_is(int (*state)(int*)) {
  int flag = 0;
  state(&flag);
  return flag != 0;
}

int refuse_to_start(const std::string& reason) {
  print_error(reason);
  return 2;
}

int join(MPI_Comm callers, const JobOptions& options, const std::function<void(Job&)>& program) {
  if (!(options.timeout_seconds > 0)) return refuse_to_start("JobOptions::timeout_seconds is not a positive time");
  const Seconds timeout(options.timeout_seconds);
  // Ranks can take much longer to start than to answer later.
  return run_ranks_of(callers, std::max(timeout, kDefaultTimeout), [&](Cluster& cluster) {
    cluster.together([&] { launch::take_submitted_roles(cluster, options.servers); });
    cluster.set_timeout(timeout);
    TableService tables(cluster);
    Job job(cluster, tables);
    program(job);
    tables.close();
    return 0;
  });
}

}  // namespace

int Job::rank() const { return cluster_->self().rank; }

int Job::servers() const { return cluster_->everyone().size() - workers(); }

int Job::workers() const {
  const int peers = cluster_->peers().size();
  return is_worker() ? peers : cluster_->everyone().size() - peers;
}

bool Job::is_worker() const { return cluster_->self().role == Role::worker; }

int Job::index() const { return cluster_->self().index; }

// Servers wait meanwhile, and must hear that the job advances.
void Job::sum(std::span<double> values) const {
  require_worker(*this, "Job::sum");
  cluster_->peers().sum(values, "Job::sum");
  cluster_->show_progress();
}

void Job::barrier() const {
  require_worker(*this, "Job::barrier");
  cluster_->peers().barrier("Job::barrier");
  cluster_->show_progress();
}

void Job::patiently(const std::function<void()>& work) const { cluster_->patiently(work); }

int run(const JobOptions& options, const std::function<void(Job&)>& program) {
  return mpi_is(MPI_Initialized) ? run(MPI_COMM_WORLD, options, program) : join(MPI_COMM_NULL, options, program);
}

int run(MPI_Comm communicator, const JobOptions& options, const std::function<void(Job&)>& program) {
  if (!mpi_is(MPI_Initialized)) return refuse_to_start("windlass::run was given a communicator before MPI_Init");
  if (mpi_is(MPI_Finalized)) {
    return refuse_to_start(
        "MPI has ended: to call windlass::run more than once, call MPI_Init and MPI_Finalize yourself");
  }
  if (communicator == MPI_COMM_NULL) return refuse_to_start("windlass::run was given MPI_COMM_NULL");
  int joins_two_groups = 0;
  MPI_Comm_test_inter(communicator, &joins_two_groups);
  if (joins_two_groups != 0) return refuse_to_start("windlass::run was given an intercommunicator: merge it first");
  return join(communicator, options, program);
}

}  // namespace windlass
