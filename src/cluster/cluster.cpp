#include "cluster/cluster.hpp"

#include "base/fail.hpp"
#include "cluster/host_peers.hpp"
#include "cluster/runtime.hpp"
#include "cluster/shared_memory.hpp"
#include "cluster/transport_files.hpp"

namespace windlass {

Cluster::Cluster(Runtime& runtime)
    : runtime_(&runtime),
      everyone_(form_group([](const RankInfo&) { return true; })),
      host_(form_group([&](const RankInfo& rank) { return rank.host_index == runtime.self().host_index; })),
      peers_(everyone_),
      host_peers_(host_group_of(host_)) {
  runtime.install_doorbells(host_.ranks(), view_as<Doorbell>(share_block(host_, host_.size() * sizeof(Doorbell))));
  if (!runtime.alone() && !runtime.is_guest()) unlink_transport_files(host_);
}

void Cluster::set_timeout(std::chrono::duration<double> timeout) {
  if (!(timeout.count() > 0)) refuse("--timeout {} is not a positive time", timeout.count());
  runtime_->set_timeout(timeout);
}

std::chrono::duration<double> Cluster::timeout() const { return runtime_->timeout(); }

void Cluster::assign_roles(int servers) {
  everyone_.agree(servers, "--servers");
  if (servers == layout().count(Role::server)) return;
  runtime_->layout().assign_roles(servers);
  const auto is_peer = [&](const RankInfo& rank) { return rank.role == self().role; };
  peers_ = form_group(is_peer);
  host_peers_ = host_group_of(
      form_group([&](const RankInfo& rank) { return is_peer(rank) && rank.host_index == self().host_index; }));
}

const JobLayout& Cluster::layout() const { return runtime_->layout(); }

const RankInfo& Cluster::self() const { return runtime_->self(); }

bool Cluster::is_guest() const { return runtime_->is_guest(); }

void Cluster::scoped(const std::function<void()>& work) { runtime_->scoped(work); }

void Cluster::together(const std::function<void()>& stage) {
  runtime_->settle([&] { patiently(stage); });
}

void Cluster::patiently(const std::function<void()>& work) { runtime_->patiently(work); }

void Cluster::show_progress() { runtime_->show_progress(); }

void Cluster::wait(const std::function<bool()>& done, std::string_view what) { runtime_->wait(done, what); }

void Cluster::poll(const std::function<bool()>& done, std::string_view what) { runtime_->poll(done, what); }

void Cluster::relay_stop(const std::atomic<bool>* flag) { runtime_->relay_stop(flag, layout().count(Role::server)); }

bool Cluster::stop_requested() const { return runtime_->stop_requested(); }

void Cluster::on_error(std::function<void(const std::string&)> observer) { runtime_->on_error(std::move(observer)); }

void Cluster::wake_host() {
  for (const int rank : host_.ranks()) runtime_->wake(rank);
}

Group Cluster::form_group(const std::function<bool(const RankInfo&)>& wanted) const {
  return {*runtime_, wanted(self()) ? layout().select(wanted) : std::vector{self().rank}};
}

int run_ranks(const std::function<int(Cluster&)>& program) {
  return run_ranks_of(MPI_COMM_NULL, kDefaultTimeout, program);
}

int run_ranks_of(MPI_Comm callers, Seconds timeout, const std::function<int(Cluster&)>& program) {
  int status = 0;
  const auto failed_start = failure_of([&] {
    Runtime runtime(timeout, callers);
    try {
      runtime.settle([&] {
        Cluster cluster(runtime);
        status = program(cluster);
      });
    } catch (const JobStopped& stopped) {
      status = stopped.status;
    }
  });
  if (!failed_start) return status;
  print_error(failed_start->message);
  return failed_start->status;
}

}  // namespace windlass
