#include "ps/dense_table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.hpp"
#include "cluster/shared_memory.hpp"

namespace windlass {

using Phase = PhaseTimer::Phase;

DenseTable::DenseTable(Cluster& cluster, const TableSettings& settings,
                       const std::function<void(std::span<float>)>& initialize)
    : cluster_(cluster),
      buckets_(stripe(settings.weight_count, cluster.layout().count(owning_role(cluster.layout())),
                      settings.smallest_bucket)),
      piece_count_(std::ssize(buckets_) * std::ssize(buckets_.front().pieces)),
      routes_(plan_routes(cluster.layout(), cluster.self().rank, buckets_)),
      weights_(view_as<float>(share_block(cluster.host(), settings.weight_count * sizeof(float)))),
      posts_(view_as<Counter>(share_block(cluster.host(), (buckets_.size() + 1) * sizeof(Counter)))),
      arrivals_(&posts_.back()),
      shard_(settings, weights_) {
  const Group& host = cluster.host();
  const auto arenas = share_memory(host, cluster.self().role == Role::worker ? weights_.size_bytes() : 0);
  gradients_ = view_as<float>(arenas[host.index()]);
  for (int member = 0; member < host.size(); ++member) {
    if (cluster.layout().ranks[host.ranks()[member]].role != Role::worker) continue;
    gradients_by_host_worker_.push_back(view_as<float>(arenas[member]).data());
  }
  if (cluster.layout().host_count() > 1) mailboxes_.emplace(cluster.everyone(), routes_.mailbox_floats);

  for (const auto& relay : routes_.relayed) relay_sources_.push_back(host_gradients(relay.range));
  for (std::size_t bucket = 0; bucket < routes_.owned.size(); ++bucket) {
    const Range range = buckets_[bucket].pieces[cluster.self().index];
    auto sources = host_gradients(range);
    for (const auto& link : routes_.owned[bucket]) sources.push_back(mailboxes_->payload(link.gradients).data());
    shard_.add_piece(range, std::move(sources));
  }
  spread_initial_weights(initialize);
}

void DenseTable::spread_initial_weights(const std::function<void(std::span<float>)>& initialize) {
  const JobLayout& layout = cluster_.layout();
  const RankInfo& first_worker = layout.ranks[layout.count(Role::server)];
  cluster_.together([&] {
    if (cluster_.self().rank == first_worker.rank) initialize(weights_);
  });

  std::vector<int> lowest_rank(layout.host_count(), -1);
  for (const auto& rank : layout.ranks) {
    if (lowest_rank[rank.host_index] < 0) lowest_rank[rank.host_index] = rank.rank;
  }
  const Group hosts =
      cluster_.form_group([&](const RankInfo& rank) { return rank.rank == lowest_rank[rank.host_index]; });
  if (hosts.size() > 1)
    hosts.broadcast(std::as_writable_bytes(weights_), first_worker.host_index, "the initial weights");
  cluster_.everyone().barrier("the initial weights");
}

std::vector<const float*> DenseTable::host_gradients(Range range) const {
  auto sources = gradients_by_host_worker_;
  for (auto& source : sources) source += range.begin;
  return sources;
}

void DenseTable::push(std::int64_t from) {
  for (; progress_.posted < buckets_.size() && buckets_[progress_.posted].range.begin >= from; ++progress_.posted) {
    count(posts_[progress_.posted], std::ssize(gradients_by_host_worker_));
  }
  do_ready_work();
}

void DenseTable::pull() {
  expect(cluster_.self().role == Role::worker, "only workers take steps");
  push(0);
  work_until([&] { return reached(*arrivals_, piece_count_) && (!mailboxes_ || mailboxes_->all_sent()); }, "weights");
  next_step();
}

void DenseTable::serve_and_close() {
  const auto all_closing = cluster_.everyone().enter_barrier();
  const auto step_served = [&] { return progress_.updated == buckets_.size(); };
  while (cluster_.self().role == Role::server) {
    work_until([&] { return step_served() || all_closing(); }, "gradients");
    if (!step_served()) break;
    next_step();
  }
  cluster_.wait([&] { return all_closing() && (!mailboxes_ || mailboxes_->all_confirmed()); }, "the end of training");
  cluster_.everyone().barrier("the end of training");
  mailboxes_.reset();
}

void DenseTable::work_until(const std::function<bool()>& done, const char* what) {
  for (;;) {
    do_ready_work();
    if (must_clip()) clip_and_update();
    if (done()) return;
    timer_.time(Phase::waiting, [&] {
      cluster_.wait([&] { return can_work() || done(); }, fmt::format("the {} of step {}", what, step_));
    });
  }
}

void DenseTable::next_step() {
  progress_ = {};
  shard_.begin_step(++step_);
}

void DenseTable::count(Counter& counter, std::int64_t per_step) {
  if (++counter.value == (step_ + 1) * per_step) cluster_.wake_host();
}

bool DenseTable::host_has_posted(std::size_t bucket) const {
  return reached(posts_[bucket], std::ssize(gradients_by_host_worker_));
}

bool DenseTable::can_relay() const {
  return progress_.relayed < routes_.relayed.size() && host_has_posted(routes_.relayed[progress_.relayed].bucket);
}

bool DenseTable::can_collect() const {
  const auto bucket = progress_.collected;
  const auto arrived = [&](const Link& link) { return mailboxes_->deliveries(link.gradients) > step_; };
  return bucket < routes_.owned.size() && host_has_posted(bucket) &&
         std::ranges::all_of(routes_.owned[bucket], arrived);
}

bool DenseTable::can_receive() const {
  return progress_.received < routes_.relayed.size() &&
         mailboxes_->deliveries(routes_.relayed[progress_.received].link.weights) > step_;
}

// Adding up the norm waits for all owners, so this rank must first have sent all that they need from it.
bool DenseTable::must_clip() const {
  return progress_.collected == buckets_.size() && progress_.updated == 0 &&
         progress_.relayed == routes_.relayed.size();
}

// Sending comes first, since the network then works while we do.
void DenseTable::do_ready_work() {
  for (;;) {
    if (can_relay()) {
      timer_.time(Phase::push, [&] { relay(); });
    } else if (can_collect()) {
      timer_.time(Phase::update, [&] { collect(); });
    } else if (can_receive()) {
      timer_.time(Phase::pull, [&] { receive(); });
    } else {
      return;
    }
  }
}

void DenseTable::relay() {
  const Relay& piece = routes_.relayed[progress_.relayed];
  const auto& sources = relay_sources_[progress_.relayed++];
  const float* sum = sources.front();
  if (piece.staging) {
    sum_gradients(sources, mailboxes_->payload(*piece.staging));
    sum = mailboxes_->payload(*piece.staging).data();
  }
  mailboxes_->send(sum, piece.link.gradients);
}

void DenseTable::collect() {
  if (shard_.clips()) {
    shard_.reduce(progress_.collected);
  } else {
    update();
  }
  ++progress_.collected;
}

void DenseTable::clip_and_update() {
  double squared_norm = shard_.squared_norm();
  timer_.time(Phase::waiting, [&] { cluster_.peers().sum(std::span(&squared_norm, 1), "the gradient's norm"); });
  shard_.clip(squared_norm);
  timer_.time(Phase::update, [&] {
    while (progress_.updated < buckets_.size()) update();
  });
}

void DenseTable::update() {
  const auto bucket = progress_.updated++;
  shard_.apply(bucket);
  const float* fresh = weights_.data() + shard_.range_of(bucket).begin;
  for (const auto& link : routes_.owned[bucket]) mailboxes_->send(fresh, link.weights);
  count(*arrivals_, piece_count_);
}

void DenseTable::receive() {
  const Relay& piece = routes_.relayed[progress_.received++];
  std::ranges::copy(mailboxes_->payload(piece.link.weights), weights_.begin() + piece.range.begin);
  count(*arrivals_, piece_count_);
}

}  // namespace windlass
