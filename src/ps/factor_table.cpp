#include "ps/factor_table.hpp"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>

#include "base/fail.hpp"
#include "cluster/failure.hpp"

namespace windlass {
namespace {

class PieceSink final : public GradientSink {
 public:
  PieceSink(Shard& shard, std::size_t piece, const std::function<void()>& meanwhile)
      : shard_(shard), piece_(piece), meanwhile_(meanwhile) {}

  void expect(Range range) override { announced = range; }

  void take(Range part, const float* gradient) override {
    shard_.apply_given(piece_, part, gradient);
    if (std::this_thread::get_id() != caller_ || failure || Clock::now() < next_pause_) return;
    failure = failure_of(meanwhile_);  // no exception may leave a kernel's threads
    next_pause_ = Clock::now() + std::chrono::microseconds(100);
  }

  std::array<const float*, 3> arrays_for(Range part) const override { return shard_.arrays_from(piece_, part.begin); }

  Range announced;
  std::optional<Failure> failure;

 private:
  using Clock = std::chrono::steady_clock;

  Shard& shard_;
  std::size_t piece_;
  const std::function<void()>& meanwhile_;
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_pause_;
};

}  // namespace

FactorTable::FactorTable(Cluster& cluster, const TableSettings& settings, std::span<float> weights,
                         SlotAllocator& slots)
    : cluster_(cluster),
      matrices_(settings.wire.factored),
      global_batch_(settings.wire.global_batch),
      contributions_(cluster, matrices_.size(), cluster.everyone().size()),
      finishers_(cluster, 1, cluster.host().size()),
      replica_(settings, weights) {
  const JobLayout& layout = cluster.layout();
  expect(layout.count(Role::server) == 0 && !replica_.clips(), "factors go with neither servers nor clipping");
  const auto hosts = workers_by_host(layout);
  for (std::size_t matrix = 0; matrix < matrices_.size(); ++matrix) {
    const auto [offset, height, width] = matrices_[matrix];
    const auto both = view_as<float>(share_block(cluster.host(), global_batch_ * (height + width) * sizeof(float)));
    collected_.push_back(
        {both.first(global_batch_ * height), both.subspan(global_batch_ * height, global_batch_ * width)});
    const Range rows = rows_to_update(matrix);
    replica_.add_piece({offset + rows.begin * width, offset + rows.end * width}, {});

    for (const RankInfo& sender : layout.ranks) {
      const auto [left, right] = rows_of(matrix, sender.index);
      for (const auto& workers : hosts) {
        const int receiver = workers[sender.index % workers.size()];
        if (layout.ranks[receiver].host_index == sender.host_index) continue;
        const auto two_slots = [&](std::span<float> payload) {
          return std::array{slots.take(receiver, std::ssize(payload)), slots.take(receiver, std::ssize(payload))};
        };
        const Delivery delivery{matrix, sender.index, two_slots(left), two_slots(right)};
        if (sender.rank == cluster.self().rank) outgoing_.push_back(delivery);
        if (receiver == cluster.self().rank) incoming_.push_back(delivery);
      }
    }
  }
}

FactorTable::Factors FactorTable::rows_of(std::size_t matrix, int worker) const {
  const Range rows = even_part(global_batch_, cluster_.everyone().size(), worker);
  const auto part = [&](std::span<float> all, std::int64_t width) {
    return all.subspan(rows.begin * width, rows.size() * width);
  };
  return {part(collected_[matrix].left, matrices_[matrix].height),
          part(collected_[matrix].right, matrices_[matrix].width)};
}

Range FactorTable::rows_to_update(std::size_t matrix) const {
  return even_part(matrices_[matrix].height, cluster_.host().size(), cluster_.host().index());
}

void FactorTable::post(std::int64_t from, const std::function<void(const float*, const Slot&)>& send) {
  for (; posted_ < matrices_.size() && matrices_[posted_].offset >= from; ++posted_) {
    const auto [left, right] = own_factors(posted_);
    for (; sent_ < outgoing_.size() && outgoing_[sent_].matrix == posted_; ++sent_) {
      send(left.data(), outgoing_[sent_].left[step_ % 2]);
      send(right.data(), outgoing_[sent_].right[step_ % 2]);
    }
    contributions_.add(posted_, step_);
  }
}

bool FactorTable::can_receive(const Mailboxes& mailboxes) const {
  const auto arrived = [&](const std::array<Slot, 2>& slots) {
    return mailboxes.deliveries(slots[step_ % 2]) > step_ / 2;
  };
  return received_ < incoming_.size() && arrived(incoming_[received_].left) && arrived(incoming_[received_].right);
}

void FactorTable::receive(const Mailboxes& mailboxes) {
  const Delivery& delivery = incoming_[received_++];
  const auto [left, right] = rows_of(delivery.matrix, delivery.worker);
  std::ranges::copy(mailboxes.payload(delivery.left[step_ % 2]), left.begin());
  std::ranges::copy(mailboxes.payload(delivery.right[step_ % 2]), right.begin());
  contributions_.add(delivery.matrix, step_);
}

bool FactorTable::can_update() const {
  return backward_ended_ && updated_ < matrices_.size() && contributions_.complete(updated_, step_);
}

void FactorTable::update(const std::function<void()>& meanwhile) {
  const std::size_t matrix = updated_++;
  if (!replica_.range_of(matrix).empty()) {
    PieceSink sink(replica_, matrix, meanwhile);
    multiply_(matrix, collected_[matrix], sink);
    if (sink.failure) sink.failure->raise();
    expect(sink.announced == replica_.range_of(matrix), "the product of the factors reaches the sink");
  }
  if (updated_ == matrices_.size()) finishers_.add(0, step_);
}

bool FactorTable::done() const { return finishers_.complete(0, step_); }

void FactorTable::next_step() {
  backward_ended_ = false;
  posted_ = sent_ = received_ = updated_ = 0;
  replica_.begin_step(++step_);
}

}  // namespace windlass
