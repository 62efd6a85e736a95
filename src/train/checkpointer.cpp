#include "train/checkpointer.hpp"

#include <algorithm>
#include <filesystem>
#include <thread>

#include "base/fail.hpp"
#include "base/not_finite.hpp"
#include "checkpoint/checkpoint.hpp"
#include "checkpoint/publishing.hpp"
#include "cluster/shared_failure.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

using namespace std::chrono_literals;

constexpr double kSlowDiskBytesPerSecond = 50e6;
constexpr double kMiB = 1 << 20;

// NFS may take a minute to show one host what another has written.
constexpr auto kMostDelayOfReceipts = 2min;

// A job that is failing still publishes a checkpoint that is nearly there.
constexpr auto kGraceAfterFailure = 1s;

/// Ends the publisher without a word, since usually a rank that failed has spoken.
struct Abandoned : std::exception {};

std::optional<Failure> attempt(std::int64_t step, const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Abandoned&) {
    return Failure{};
  } catch (const NotFinite& fault) {
    throw NotFinite(fmt::format("{} after step {}, which was not saved", fault.what(), step));
  } catch (const std::exception& error) {
    warn(fmt::format("step {} has no checkpoint: {}", step, error.what()));
    return Failure{.message = error.what()};
  }
}

}  // namespace

Checkpointer::Checkpointer(Setup setup) : setup_(std::move(setup)), saved_step_(setup_.saved_step) {
  const std::size_t own_bytes = describe_state().bytes();
  std::array<double, 2> sums{static_cast<double>(own_bytes),
                             setup_.folder ? setup_.first_after_seconds.value_or(-1) : 0};
  everyone().sum(sums, "the size of a checkpoint");
  const double bytes = sums[0];
  const double first_after_seconds = sums[1];
  fail_together(everyone(), [&] {
    if (setup_.folder) require_room(bytes);
  });
  seconds_to_save_ = bytes / kSlowDiskBytesPerSecond;
  if (first_after_seconds >= 0 && StagingRoom::is_affordable(own_bytes, setup_.cluster.host().size())) {
    room_.prepare(own_bytes, first_after_seconds);
  }
  if (!setup_.folder || !saved_step_) return;
  kept_ = published_steps(setup_.location);
  std::erase_if(kept_, [&](std::int64_t step) { return step > *saved_step_; });  // these are damaged
}

Checkpointer::~Checkpointer() { give_up_at_ = Clock::now() + kGraceAfterFailure; }

Part Checkpointer::describe_state() const {
  Part part(setup_.learner ? std::optional(setup_.cluster.self().index) : std::nullopt);
  setup_.exchange.save(part);
  if (setup_.learner) setup_.learner->save(part);
  return part;
}

void Checkpointer::require_room(double bytes) const {
  if (storage::is_remote(setup_.location)) return;
  std::error_code unknown;
  const auto space = std::filesystem::space(storage::local_path(setup_.location), unknown);
  if (unknown || space.capacity == 0) return;
  const auto free = static_cast<double>(space.available);
  const std::string finding =
      fmt::format("{}: the disk has {:.1f} MiB free, and a checkpoint takes at least {:.1f} MiB", setup_.location,
                  free / kMiB, bytes / kMiB);
  if (free < bytes) throw std::runtime_error(finding + ": make room, or choose another --out");
  if (!saved_step_ && free < bytes * (setup_.keep + 1.0)) warn(finding + ": there is no room for --keep and one more");
}

void Checkpointer::take(RunPosition position, Then then, bool snapshot) {
  const Order order = meet({position.step, then});
  begin(order, std::move(position), snapshot);
}

Then Checkpointer::serve() {
  for (;;) {
    const Order order = meet({});
    begin(order, {}, false);
    if (order.then != Then::go_on) return order.then;
  }
}

Checkpointer::Order Checkpointer::meet(Order order) {
  setup_.exchange.halt();
  setup_.cluster.patiently([&] {
    settle();
    // A damaged checkpoint may be in the way. No rank writes before it has the order.
    if (setup_.folder && order.step != saved_step_) {
      setup_.folder->lease().require_held();
      if (setup_.folder->had_checkpoint(order.step)) remove_checkpoint(checkpoint_folder(setup_.location, order.step));
    }
  });
  everyone().broadcast(std::as_writable_bytes(std::span(&order, 1)), setup_.cluster.layout().count(Role::server),
                       "the order for a checkpoint");
  return order;
}

void Checkpointer::begin(const Order& order, RunPosition position, bool snapshot) {
  const std::string folder = checkpoint_folder(setup_.location, order.step);
  if (order.step == saved_step_) {
    setup_.cluster.patiently([&] {
      if (snapshot && setup_.folder) setup_.learner->export_snapshot(Checkpoint(folder), setup_.location);
    });
    everyone().barrier("the snapshot");
    return;
  }
  since_last_.lap();
  Part part = describe_state();

  // By rank: whether it has a part, and then its next batch.
  const int ranks = everyone().size();
  std::vector<double> facts(2 * static_cast<std::size_t>(ranks));
  facts[everyone().index()] = part.empty() ? 0 : 1;
  if (setup_.learner) facts[ranks + everyone().index()] = static_cast<double>(position.next_batches.front());
  everyone().sum(facts, "the parts of a checkpoint");

  // At the end nothing changes any more, so the state is written from where it is.
  const bool aside =
      order.then == Then::go_on && StagingRoom::is_affordable(part.bytes(), setup_.cluster.host().size());
  if (aside) setup_.cluster.patiently([&] { part.copy_into(room_.take(part.bytes())); });
  auto write = [this, folder, step = order.step, part = std::move(part)] {
    return attempt(step, [&] {
      if (!part.empty()) hand_in(part, folder, everyone().index());
    });
  };
  writer_ = std::async(aside ? std::launch::async : std::launch::deferred, std::move(write));
  pending_step_ = order.step;

  if (setup_.folder) {
    std::vector<int> owners;
    for (int rank = 0; rank < ranks; ++rank) {
      if (facts[rank] > 0) owners.push_back(rank);
    }
    position.next_batches.assign(facts.end() - setup_.cluster.peers().size(), facts.end());
    give_up_at_ = Clock::time_point::max();
    publisher_ = std::async(std::launch::async, [=, this] {
      return attempt(position.step, [&] { publish_when_complete({position, setup_.definition}, owners, snapshot); });
    });
  }
  setup_.cluster.patiently([&] {
    if (!aside) writer_.wait();
    if (order.then == Then::go_on) return;
    if (const auto failure = settle(); failure && order.then == Then::stop) {
      throw std::runtime_error("the run had to stop, and could not save a checkpoint: " + failure->message);
    }
  });
}

std::optional<Failure> Checkpointer::settle() {
  if (!pending_step_) return std::nullopt;
  const std::int64_t step = *std::exchange(pending_step_, std::nullopt);
  const auto share = [&](const std::optional<Failure>& own) {
    return shared_failure_of(everyone(), [&] {
      if (own) own->raise();
    });
  };
  auto failure = share(writer_.get());
  if (setup_.folder) {
    give_up_at_ = Clock::now() + (failure ? 0min : kMostDelayOfReceipts);
    const auto unpublished = publisher_.get();
    if (!failure) failure = unpublished;
    if (failure && failure->message.empty()) {
      failure =
          attempt(step, [] { throw std::runtime_error("the other hosts' parts do not show in the run's folder"); });
    }
    if (failure) {
      setup_.folder->lease().confirm();
      failure_of([&] { remove_checkpoint(checkpoint_folder(setup_.location, step)); });
    }
  }
  failure = share(failure);
  if (!failure) saved_step_ = step;
  return failure;
}

void Checkpointer::publish_when_complete(Manifest manifest, const std::vector<int>& owners, bool snapshot) {
  const Stopwatch watch;
  const std::int64_t step = manifest.position.step;
  const std::string folder = checkpoint_folder(setup_.location, step);
  while (!all_handed_in(folder, owners)) {
    if (Clock::now() > give_up_at_.load()) throw Abandoned();
    std::this_thread::sleep_for(std::chrono::duration<double>(std::clamp(watch.seconds() / 8, 1e-3, 0.5)));
  }
  manifest.files = read_receipts(folder, owners);
  setup_.folder->lease().confirm();

  const Checkpoint state(folder, manifest);
  if (const auto model = setup_.learner->serialize_saved(state)) {
    manifest.files.push_back(add_file(folder, setup_.learner->file_name(), *model));
  }
  if (snapshot) setup_.learner->export_snapshot(state, setup_.location);
  setup_.folder->flush();
  publish(folder, manifest);
  news_ = step;
  seconds_to_save_ = 2 * watch.seconds();
  if (const auto failure = failure_of([&] { remove_others_than_kept(step); })) warn(failure->message);
}

void Checkpointer::remove_others_than_kept(std::int64_t newest) {
  kept_.insert(kept_.begin(), newest);
  kept_.resize(std::min<std::size_t>(kept_.size(), setup_.keep));
  for (const std::int64_t step : begun_steps(setup_.location)) {
    if (std::ranges::count(kept_, step) == 0) remove_checkpoint(checkpoint_folder(setup_.location, step));
  }
}

// A publisher that waits for a part that has failed ends only at the next meeting.
bool Checkpointer::is_older_than(double seconds) const {
  const double age = since_last_.seconds();
  if (age < seconds) return false;
  return !publisher_.valid() || publisher_.wait_for(0s) == std::future_status::ready ||
         age > seconds + std::max(seconds, 10 * seconds_to_save_);
}

std::optional<std::string> Checkpointer::take_news() {
  if (news_ < 0) return std::nullopt;
  const std::int64_t step = news_.exchange(-1);
  return fmt::format("step {}: saved {}", step, storage::public_name(checkpoint_folder(setup_.location, step)));
}

}  // namespace windlass
