#include "ps/served_table.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/fail.hpp"
#include "base/pages.hpp"
#include "base/portable.hpp"
#include "cluster/shared_memory.hpp"
#include "optim/optimizer.hpp"
#include "ps/shard_state.hpp"

namespace windlass {
namespace {

using Phase = PhaseTimer::Phase;

constexpr std::int64_t kLineFloats = 16;
constexpr std::int64_t kBucketsPerChunk = 32;

std::span<float> part_of(std::span<float> values, Range range) { return values.subspan(range.begin, range.size()); }

}  // namespace

// Messages also hand shared arrays from one rank to another, hence the fences.
template <typename T>
void ServedTable::send(std::span<T> values, int rank, const char* what) {
  std::atomic_thread_fence(std::memory_order_release);
  cluster_.everyone().post(std::as_bytes(values), rank, what);
  statistics_.bytes_sent += static_cast<std::int64_t>(values.size_bytes());
  ++statistics_.messages_sent;
}

template <typename T>
void ServedTable::receive(std::span<T> values, int rank, const char* what) {
  cluster_.everyone().collect(std::as_writable_bytes(values), rank, what);
  std::atomic_thread_fence(std::memory_order_acquire);
}

/// One shard's optimizer, which follows the sequencer's orders. Server 0 also runs the sequencer.
class ServedTable::Server {
 public:
  explicit Server(ServedTable& table)
      : table_(table),
        timer_(table.timer_),
        range_(table.shard_of(table.self_)),
        chunks_(table.chunks_of(range_)),
        optimizer_(table.settings_.optimizer.rule, table.settings_.segments, range_,
                   table.settings_.optimizer.own_rule),
        round_(table.shard_.size_bytes()),
        inbox_(chunks_.empty() ? 0 : chunks_.front().size() * sizeof(float)),
        sequencer_(table.pacing_, workers()) {}

  void save(StateWriter& state) const { save_shard(state, table_.settings_, optimizer_, table_.shard_); }

  void restore(const SavedState& state) {
    state.read(kWeightsName, range_.begin, table_.shard_);
    restore_history(state, table_.settings_, optimizer_);
    sequencer_ = Sequencer(table_.pacing_, workers(), state.step());
  }

  void lead() {
    for (open_ = true; open_;) {
      const int rank = table_.wait_for_sender("a worker's push");
      Push push;
      table_.receive(std::span(&push, 1), rank, "a worker's push");
      const auto orders = sequencer_.hear(rank - table_.servers_, push);
      for (const Order& order : orders) {
        for (int server = 1; server < table_.servers_; ++server) {
          table_.send(std::span(&order, 1), server, "a server to take an order");
        }
      }
      for (const Order& order : orders) obey(order);
    }
  }

  void follow() {
    for (open_ = true; open_;) {
      Order order;
      timer_.time(Phase::waiting, [&] { table_.receive(std::span(&order, 1), 0, "the first server's orders"); });
      obey(order);
    }
  }

 private:
  int workers() const { return table_.cluster_.layout().count(Role::worker); }

  void obey(const Order& order) {
    const int rank = table_.servers_ + order.worker;
    if (order.kind == Order::Kind::close) {
      open_ = false;
      return;
    }
    if (table_.is_near(rank)) table_.statistics_.bytes_shared += static_cast<std::int64_t>(table_.shard_.size_bytes());
    if (order.kind == Order::Kind::answer) {
      timer_.time(Phase::pull, [&] { give_weights(rank, order); });
    } else {
      take_push(rank, order);
    }
  }

  void take_push(int rank, const Order& order) {
    if (table_.is_near(rank)) {
      absorb(order, range_, part_of(table_.arrays_[rank].outbox, range_).data());
    } else {
      table_.send(std::span(&order, 1), rank, "a worker to be asked for its push");
      for (const Range chunk : chunks_) {
        const auto values = inbox_.as<float>().first(chunk.size());
        timer_.time(Phase::push, [&] { table_.receive(values, rank, "a worker's push"); });
        absorb(order, chunk, values.data());
      }
    }
    round_is_open_ = order.kind == Order::Kind::add;
  }

  void absorb(const Order& order, Range part, const float* pushed) {
    const auto so_far = own(round_.as<float>(), part);
    const std::array<const float*, 2> both{so_far.data(), pushed};
    const auto sources = std::span(both).last(round_is_open_ ? 2 : 1);
    if (order.kind == Order::Kind::add) {
      timer_.time(Phase::update, [&] { sum_gradients(sources, so_far); });
      return;
    }
    StepScalars scalars = step_scalars(table_.settings_.optimizer, order.step);
    scalars.gradient_scale = order.scale;
    timer_.time(Phase::update,
                [&] { optimizer_.apply(scalars, part, own(table_.shard_, part).data(), sources, order.step); });
    optimizer_.require_finite(order.step);
  }

  void give_weights(int rank, const Order& order) {
    const bool near = table_.is_near(rank);
    if (near) std::ranges::copy(table_.shard_, part_of(table_.arrays_[rank].weights, range_).begin());
    table_.send(std::span(&order, 1), rank, "a worker to take its answer");
    if (near) return;
    for (const Range chunk : chunks_) table_.send(own(table_.shard_, chunk), rank, "a worker to take its weights");
  }

  std::span<float> own(std::span<float> of_shard, Range part) const {
    return of_shard.subspan(part.begin - range_.begin, part.size());
  }

  ServedTable& table_;
  PhaseTimer& timer_;
  Range range_;
  std::vector<Range> chunks_;
  Optimizer optimizer_;
  Pages round_;  // the sum of the open round's pushes
  Pages inbox_;  // one chunk from another host
  Sequencer sequencer_;
  bool round_is_open_ = false;
  bool open_ = true;
};

ServedTable::ServedTable(Cluster& cluster, const TableSettings& settings, const Pacing& pacing,
                         const std::function<void(std::span<float>)>& initialize)
    : cluster_(cluster),
      settings_(settings),
      pacing_(pacing),
      self_(cluster.self().rank),
      servers_(cluster.layout().count(Role::server)),
      arrays_(cluster.everyone().size()) {
  expect(servers_ > 0 && !settings.optimizer.clip_norm, "a served table has servers, which do not clip");
  const Group& host = cluster.host();
  const bool serves = self_ < servers_;
  const auto weights = share_memory(host, (serves ? shard_of(self_).size() : settings.weight_count) * sizeof(float));
  const auto outboxes = share_memory(host, serves ? 0 : settings.weight_count * sizeof(float));
  for (int member = 0; member < host.size(); ++member) {
    const int rank = host.ranks()[member];
    if (rank >= servers_) arrays_[rank] = {view_as<float>(weights[member]), view_as<float>(outboxes[member])};
  }

  constexpr std::string_view kWhat = "the initial weights";
  const int first_worker = servers_;
  cluster.together([&] {
    if (self_ == first_worker) initialize(this->weights());
  });
  if (serves) {
    shard_ = view_as<float>(weights[host.index()]);
    cluster.everyone().collect(std::as_writable_bytes(shard_), first_worker, kWhat);
    server_ = std::make_unique<Server>(*this);
    return;
  }
  for (int server = 0; self_ == first_worker && server < servers_; ++server) {
    cluster.everyone().post(std::as_bytes(part_of(this->weights(), shard_of(server))), server, kWhat);
  }
  cluster.peers().broadcast(std::as_writable_bytes(this->weights()), 0, kWhat);
}

ServedTable::~ServedTable() = default;

void ServedTable::save(StateWriter& state) const {
  if (server_) server_->save(state);
}

void ServedTable::restore(const SavedState& state) {
  server_ ? server_->restore(state) : state.read(kWeightsName, 0, weights());
}

Range ServedTable::shard_of(int server) const {
  const Range lines = even_part(ceil_div(settings_.weight_count, kLineFloats), servers_, server);
  return {std::min(lines.begin * kLineFloats, settings_.weight_count),
          std::min(lines.end * kLineFloats, settings_.weight_count)};
}

bool ServedTable::is_near(int rank) const {
  return cluster_.layout().ranks[rank].host_index == cluster_.self().host_index;
}

std::vector<Range> ServedTable::chunks_of(Range shard) const {
  const auto size = kBucketsPerChunk * settings_.smallest_bucket;
  std::vector<Range> chunks;
  for (auto begin = shard.begin; begin < shard.end; begin += size) {
    chunks.push_back({begin, std::min(begin + size, shard.end)});
  }
  return chunks;
}

int ServedTable::wait_for_sender(const char* what) {
  int rank = 0;
  timer_.time(Phase::waiting, [&] { rank = cluster_.everyone().wait_for_post(what); });
  return rank;
}

// A server attends to one worker at a time, and a worker to whichever server addresses it, so no cycle of waits forms.
Answer ServedTable::exchange(const Push& push) {
  expect(self_ >= servers_ && push.batches > 0, "workers push batches");
  timer_.time(Phase::push, [&] { send(std::span(&push, 1), 0, "the first server to hear of a push"); });
  Order order;
  for (int answers = 0; answers < servers_;) {
    const int server = wait_for_sender("the servers' weights");
    receive(std::span(&order, 1), server, "a server's weights");
    const bool answered = order.kind == Order::Kind::answer;
    if (answered) ++answers;
    if (is_near(server)) continue;
    timer_.time(answered ? Phase::pull : Phase::push, [&] {
      for (const Range chunk : chunks_of(shard_of(server))) {
        if (answered) {
          receive(part_of(weights(), chunk), server, "a server's weights");
        } else {
          send(part_of(outbox(), chunk), server, "a server to take a push");
        }
      }
    });
  }
  if (order.answer.updates_missed == Answer::kDiscarded) {
    ++statistics_.pushes_discarded;
    statistics_.batches_discarded += push.batches;
  } else {
    statistics_.count_applied(push.batches, order.answer.updates_missed);
  }
  return order.answer;
}

void ServedTable::serve_until_halt() {
  if (self_ == 0) {
    server_->lead();
  } else if (self_ < servers_) {
    server_->follow();
  } else {
    const Push leaving;
    send(std::span(&leaving, 1), 0, "all ranks to halt");
  }
  cluster_.everyone().barrier("all ranks to halt");
}

}  // namespace windlass
