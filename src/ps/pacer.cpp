#include "ps/pacer.hpp"

namespace windlass {

Pacer::Pacer(const Cluster& cluster, const Pacing& pacing)
    : cluster_(cluster), pacing_(pacing), servers_(cluster.layout().count(Role::server)) {
  restart_at(0);
}

void Pacer::restart_at(std::int64_t step) {
  if (cluster_.self().rank == 0) sequencer_.emplace(pacing_, cluster_.layout().count(Role::worker), step);
}

Answer Pacer::report(const Push& push, const std::function<void(const Order&)>& deliver) const {
  const Group& everyone = cluster_.everyone();
  everyone.post(std::as_bytes(std::span(&push, 1)), 0, "the first server to hear of a push");
  for (Order order;;) {
    everyone.collect(std::as_writable_bytes(std::span(&order, 1)), 0, "the first server's answer");
    if (order.kind == Order::Kind::answer) return order.answer;
    deliver(order);
    everyone.post({}, 0, "the first server to hear of a push");
  }
}

void Pacer::run_until_halt() {
  const Group& everyone = cluster_.everyone();
  Push push;
  if (cluster_.self().role == Role::worker) everyone.post(std::as_bytes(std::span(&push, 1)), 0, "all ranks to halt");
  while (sequencer_) {
    const int sender = everyone.wait_for_post("a worker's push");
    everyone.collect(std::as_writable_bytes(std::span(&push, 1)), sender, "a worker's push");
    for (const Order& order : sequencer_->hear(sender - servers_, push)) {
      if (order.kind == Order::Kind::close) return;
      const bool delivery = order.kind != Order::Kind::answer;
      if (delivery && !pacing_.pushes_per_round) continue;
      everyone.post(std::as_bytes(std::span(&order, 1)), servers_ + order.worker, "a worker to take an order");
      if (delivery) everyone.collect({}, servers_ + order.worker, "a worker's push to reach the shards");
    }
  }
}

}  // namespace windlass
