#include "ps/dense_table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.hpp"
#include "base/not_finite.hpp"
#include "cluster/shared_memory.hpp"

namespace windlass {

using Phase = PhaseTimer::Phase;

namespace {

constexpr const char* kExactWeightsName = "exact_weights";

std::vector<Bucket> buckets_of(const JobLayout& layout, const TableSettings& settings) {
  std::vector<Range> factored(settings.wire.factored.size());
  std::ranges::transform(settings.wire.factored, factored.rbegin(), &FactoredMatrix::range);
  return stripe_around(factored, settings.weight_count, layout.count(owning_role(layout)), settings.smallest_bucket,
                       largest_bucket(layout, settings.wire));
}

std::int64_t workers_on_host(const Cluster& cluster) {
  return std::ranges::count(cluster.host().ranks(), Role::worker,
                            [&](int rank) { return cluster.layout().ranks[rank].role; });
}

std::span<float> part_of(std::span<float> arena, Range range) { return arena.subspan(range.begin, range.size()); }

/// Spins for a few microseconds. A small exchange is over sooner than a proper wait can begin.
bool comes_soon(const std::function<bool()>& event) {
  constexpr int kLooks = 2000;
  for (int look = 0; look < kLooks; ++look) {
    if (event()) return true;
  }
  return false;
}

}  // namespace

DenseTable::DenseTable(Cluster& cluster, const TableSettings& settings,
                       const std::function<void(std::span<float>)>& initialize)
    : cluster_(cluster),
      buckets_(buckets_of(cluster.layout(), settings)),
      slots_(cluster.layout()),
      routes_(plan_routes(cluster.layout(), cluster.self().rank, buckets_, settings.wire, slots_)),
      bf16_(settings.wire.bf16),
      weights_(view_as<float>(share_block(cluster.host(), settings.weight_count * sizeof(float)))),
      posts_(cluster, buckets_.size(), workers_on_host(cluster)),
      arrivals_(cluster, 1, std::ssize(buckets_) * std::ssize(buckets_.front().pieces)),
      exact_weights_(routes_.rounded_changes.empty() ? 0 : weights_.size_bytes()),
      remote_gradients_(exact_weights_.size()),
      shard_(settings, exact_weights_.size() > 0 ? exact_weights_.as<float>() : weights_),
      spins_(cluster.layout().host_count() == 1 && !cluster.layout().crowded(cluster.self().rank)) {
  const Group& host = cluster.host();
  const auto arenas = share_memory(host, cluster.self().role == Role::worker ? weights_.size_bytes() : 0);
  gradients_ = view_as<float>(arenas[host.index()]);
  for (int member = 0; member < host.size(); ++member) {
    if (cluster.layout().ranks[host.ranks()[member]].role != Role::worker) continue;
    gradients_by_host_worker_.push_back(view_as<float>(arenas[member]).data());
  }
  if (!settings.wire.factored.empty()) factors_.emplace(cluster, settings, weights_, slots_);
  if (cluster.layout().host_count() > 1) mailboxes_.emplace(cluster.everyone(), slots_.floats(cluster.self().rank));
  expect(mailboxes_ || !factors_, "factors travel between hosts");
  spread_initial_weights(initialize);

  for (const auto& relay : routes_.relayed) relay_sources_.push_back(host_gradients(relay.range));
  for (std::size_t bucket = 0; bucket < routes_.owned.size(); ++bucket) {
    const Range range = buckets_[bucket].pieces[cluster.self().index];
    auto sources = host_gradients(range);
    if (exact_weights_.size() > 0) {
      std::ranges::copy(part_of(weights_, range), part_of(exact_weights_.as<float>(), range).begin());
      sources.push_back(part_of(remote_gradients_.as<float>(), range).data());
    } else {
      for (const auto& link : routes_.owned[bucket]) sources.push_back(mailboxes_->payload(link.gradients).data());
    }
    shard_.add_piece(range, std::move(sources));
  }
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

void DenseTable::count_traffic(ExchangeStatistics& counts) const {
  std::int64_t floats = 0;
  for (const auto& relay : routes_.relayed) floats += relay.range.size();
  for (std::size_t bucket = 0; bucket < routes_.owned.size(); ++bucket) floats += shard_.range_of(bucket).size();
  const auto others = std::ssize(gradients_by_host_worker_) - (cluster_.self().role == Role::worker ? 1 : 0);
  counts.bytes_shared = step_ * others * floats * std::int64_t{sizeof(float)};
  counts.bytes_sent = bytes_sent_;
  counts.messages_sent = messages_sent_;
}

void DenseTable::push(std::int64_t from) {
  if (factors_) factors_->post(from, [this](const float* payload, const Slot& to) { send(payload, to); });
  for (; progress_.posted < buckets_.size() && buckets_[progress_.posted].range.begin >= from; ++progress_.posted) {
    posts_.add(progress_.posted, step_);
  }
  do_ready_work();
}

void DenseTable::pull() {
  expect(cluster_.self().role == Role::worker, "only workers take steps");
  if (factors_) factors_->end_backward();
  push(0);
  const auto has_weights = [&] { return arrivals_.complete(0, step_) && (!factors_ || factors_->done()); };
  work_until([&] { return has_weights() && (!mailboxes_ || mailboxes_->all_sent()); }, "weights");
  next_step();
}

void DenseTable::serve_until_all(std::string_view what) {
  const auto all_closing = cluster_.everyone().enter_barrier();
  cluster_.wake_host();
  const auto step_served = [&] { return progress_.updated == buckets_.size(); };
  while (cluster_.self().role == Role::server) {
    work_until([&] { return step_served() || all_closing(); }, "gradients");
    if (!step_served()) break;
    next_step();
  }
  cluster_.wait([&] { return all_closing() && (!mailboxes_ || mailboxes_->all_confirmed()); }, what);
}

void DenseTable::serve_until_halt() { serve_until_all("all ranks to halt for a checkpoint"); }

void DenseTable::serve_and_close() {
  serve_until_all("the end of training");
  cluster_.everyone().barrier("the end of training");
  mailboxes_.reset();
}

void DenseTable::work_until(const std::function<bool()>& done, std::string_view what) {
  for (;;) {
    do_ready_work();
    if (must_clip()) clip_and_update();
    if (done()) return;
    const std::function<bool()> has_news = [&] { return can_work() || done(); };
    timer_.time(Phase::waiting, [&] {
      if (spins_ && comes_soon(has_news)) return;
      fmt::memory_buffer awaited;
      fmt::format_to(std::back_inserter(awaited), "the {} of step {}", what, shard_.step());
      cluster_.wait(has_news, {awaited.data(), awaited.size()});
    });
  }
}

void DenseTable::next_step() {
  progress_ = {};
  shard_.begin_step(++step_);
  if (factors_) factors_->next_step();
}

void DenseTable::send(const float* payload, const Slot& to) {
  mailboxes_->send(payload, to);
  bytes_sent_ += to.size * std::int64_t{sizeof(float)};
  ++messages_sent_;
  has_mail_to_start_ = true;
}

bool DenseTable::can_relay() const {
  if (progress_.relayed == routes_.relayed.size()) return false;
  const Relay& piece = routes_.relayed[progress_.relayed];
  const Link& link = piece.link;
  return posts_.complete(piece.bucket, step_) &&
         (link.turn == 0 || mailboxes_->deliveries(link.vacancy) >= step_ * (link.turns - 1) + link.turn);
}

bool DenseTable::can_collect() const {
  const auto bucket = progress_.collected;
  const auto arrived = [&](const Link& link) {
    return mailboxes_->deliveries(link.gradients) > step_ * link.turns + link.turn;
  };
  return bucket < routes_.owned.size() && posts_.complete(bucket, step_) &&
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
bool DenseTable::do_one_short_task() {
  if (can_relay()) {
    timer_.time(Phase::push, [&] { relay(); });
  } else if (std::exchange(has_mail_to_start_, false)) {
    timer_.time(Phase::push, [&] { mailboxes_->hurry(); });
  } else if (can_collect()) {
    timer_.time(Phase::update, [&] { collect(); });
  } else if (can_receive()) {
    timer_.time(Phase::pull, [&] { receive(); });
  } else if (can_receive_factors()) {
    timer_.time(Phase::pull, [&] { factors_->receive(*mailboxes_); });
  } else {
    return false;
  }
  return true;
}

// The other hosts wait for our short tasks, so a long product of factors makes way for them.
void DenseTable::do_ready_work() {
  const auto do_short_tasks = [&] {
    while (do_one_short_task()) {
    }
  };
  for (do_short_tasks(); can_update_factored(); do_short_tasks()) {
    timer_.time(Phase::update, [&] {
      factors_->update([&] {
        if (progress_.received == routes_.relayed.size() && mailboxes_->all_sent()) return;
        mailboxes_->hurry();
        do_short_tasks();
      });
    });
  }
}

void DenseTable::relay() {
  const Relay& piece = routes_.relayed[progress_.relayed];
  const auto& sources = relay_sources_[progress_.relayed++];
  if (!piece.staging) {
    send(sources.front(), piece.link.gradients);
    return;
  }
  const auto staging = mailboxes_->payload(*piece.staging);
  bf16_ ? pack_sum(sources, piece.range.size(), staging) : sum_gradients(sources, staging);
  send(staging.data(), piece.link.gradients);
}

void DenseTable::collect() {
  const auto bucket = progress_.collected++;
  if (exact_weights_.size() > 0) {
    const auto sum = part_of(remote_gradients_.as<float>(), shard_.range_of(bucket));
    std::ranges::fill(sum, 0);
    for (const Link& link : routes_.owned[bucket]) add_unpacked(mailboxes_->payload(link.gradients), sum);
  }
  shard_.clips() ? shard_.reduce(bucket) : update();
  for (const Link& link : routes_.owned[bucket]) {
    if (link.has_next_turn()) send(nullptr, link.vacancy);
  }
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
  apply_naming_faults(bucket);
  const Range range = shard_.range_of(bucket);
  auto news = part_of(weights_, range);
  if (exact_weights_.size() > 0) {
    news = mailboxes_->payload(routes_.rounded_changes[bucket]);
    pack_change(part_of(exact_weights_.as<float>(), range), part_of(weights_, range), news);
  }
  for (const auto& link : routes_.owned[bucket]) send(news.data(), link.weights);
  arrivals_.add(0, step_);
}

// The fault may have begun in another owner's piece of the bucket.
void DenseTable::apply_naming_faults(std::size_t bucket) {
  try {
    shard_.apply(bucket);
  } catch (NotFinite& fault) {
    const Range range = buckets_[bucket].range;
    for (const float* gradients : host_gradients(range)) {
      const auto last = last_not_finite({gradients, gradients + range.size()});
      if (last >= 0 && range.begin + last > fault.weight) fault.weight = range.begin + last;
    }
    throw;
  }
}

void DenseTable::save(StateWriter& state) const {
  shard_.save(state, weights_);
  // Every host has the same replica, so the first saves it.
  const Shard* replica = factors_ && cluster_.self().host_index == 0 ? &factors_->replica() : nullptr;
  if (replica != nullptr) replica->save(state, weights_);
  if (!bf16_ || !mailboxes_) return;
  const auto exact = exact_weights_.size() > 0 ? exact_weights_.as<float>() : weights_;
  shard_.save_pieces(state, kExactWeightsName, exact);
  if (replica != nullptr) replica->save_pieces(state, kExactWeightsName, weights_);
}

void DenseTable::restore(const SavedState& state) {
  const Range share = even_part(std::ssize(weights_), cluster_.host().size(), cluster_.host().index());
  state.read(kWeightsName, share.begin, part_of(weights_, share));
  shard_.restore(state);
  if (factors_) factors_->restore(state);
  for (std::size_t bucket = 0; exact_weights_.size() > 0 && bucket < routes_.owned.size(); ++bucket) {
    const Range range = shard_.range_of(bucket);
    state.read(state.has(kExactWeightsName) ? kExactWeightsName : kWeightsName, range.begin,
               part_of(exact_weights_.as<float>(), range));
  }
  cluster_.host().barrier("the checkpoint's weights");
}

void DenseTable::receive() {
  const Relay& piece = routes_.relayed[progress_.received++];
  const auto news = mailboxes_->payload(piece.link.weights);
  if (bf16_) {
    add_unpacked(news, part_of(weights_, piece.range));
  } else {
    std::ranges::copy(news, weights_.begin() + piece.range.begin);
  }
  arrivals_.add(0, step_);
}

}  // namespace windlass
