#include "cluster/messenger.hpp"

#include <algorithm>
#include <utility>

namespace windlass {

using namespace std::chrono_literals;

Messenger::Messenger(Mpi& mpi, const Activity& activity, std::function<void(const std::string&)> die)
    : mpi_(mpi),
      activity_(activity),
      die_(std::move(die)),
      channel_(Communicator::split(mpi, 0)),
      lowest_claim_(mpi.size()),
      answers_(mpi.size()),
      sent_(mpi.size()) {
  if (!mpi.allows_another_thread()) return;
  ticker_.emplace([this] {
    try {
      return tick();
    } catch (const std::exception& error) {
      die_(error.what());
      throw;
    }
  });
}

Messenger::PumpId Messenger::add_pump(Pump pump) {
  const std::scoped_lock lock(pump_mutex_);
  pumps_[next_pump_] = std::move(pump);
  has_pump_ = true;
  return next_pump_++;
}

void Messenger::remove_pump(PumpId id) {
  const std::scoped_lock lock(pump_mutex_);
  pumps_.erase(id);
  has_pump_ = !pumps_.empty();
}

bool Messenger::pump() {
  stand_in();
  return run_pumps();
}

bool Messenger::run_pumps() {
  if (!has_pump_) return false;
  const std::scoped_lock lock(pump_mutex_);
  bool sending = false;
  for (const auto& [id, pump] : pumps_) sending |= pump();
  return sending;
}

void Messenger::stand_in() {
  if (mpi_.allows_another_thread() || Clock::now() - last_stand_in_ < 5ms) return;
  last_stand_in_ = Clock::now();
  receive_all();
  send_pulses();
}

void Messenger::listen_for(Seconds time) {
  for (const auto start = Clock::now(); Clock::now() - start < time; stand_in()) std::this_thread::sleep_for(5ms);
}

void Messenger::fall_silent() {
  ticker_.reset();
  std::int64_t due = 0;
  mpi_.call("MPI_Reduce_scatter_block",
            [&] { return MPI_Reduce_scatter_block(sent_.data(), &due, 1, MPI_INT64_T, MPI_SUM, channel_.get()); });
  for (; received_ < due; ++received_) {
    mpi_.call("MPI_Recv", [&] {
      return MPI_Recv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, channel_.get(), MPI_STATUS_IGNORE);
    });
  }
}

Seconds Messenger::tick() {
  keep_the_beat();
  traffic_.before_poll();
  receive_all();
  send_pulses();
  if (!has_pump_) return 25ms;
  if (activity_.waiting > 0) return 2ms;  // the main thread polls for itself
  const bool sending = run_pumps();
  if (traffic_.poll_moved_data()) return 0s;
  return sending ? 200us : 1000us;
}

void Messenger::receive_all() {
  for (;;) {
    int found = 0;
    MPI_Message message{};
    MPI_Status status{};
    mpi_.call("MPI_Improbe",
              [&] { return MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, channel_.get(), &found, &message, &status); });
    if (found == 0) return;
    mpi_.call("MPI_Mrecv", [&] { return MPI_Mrecv(nullptr, 0, MPI_BYTE, &message, MPI_STATUS_IGNORE); });
    ++received_;
    handle(static_cast<Kind>(status.MPI_TAG), status.MPI_SOURCE);
  }
}

void Messenger::handle(Kind kind, int sender) {
  switch (kind) {
    case Kind::beat:
      heard_a_beat_ = true;
      silence_ = Seconds{};
      break;
    case Kind::alive:
      pulse_owed_ = true;
      break;
    case Kind::pulse:
      ++pulses_;
      break;
    case Kind::stop:
      heard_stop_ = true;
      break;
    case Kind::claim:
      lowest_claim_ = std::min(lowest_claim_.load(), sender);
      break;
    case Kind::roll_call:
      send(activity_.waiting > 0 ? Kind::waiting : Kind::working, sender);
      break;
    case Kind::waiting:
    case Kind::working:
      answers_[sender] = kind == Kind::waiting ? Answer::waiting : Answer::working;
      break;
  }
}

void Messenger::keep_the_beat() {
  constexpr int kMostIdleTimeouts = 10;
  const auto now = Clock::now();
  if (now - last_beat_ < 45ms) return;
  // After a longer gap it was we who did not listen, or the whole job was suspended.
  const auto listened = std::min<Seconds>(now - std::exchange(last_beat_, now), 100ms);
  if (heard_a_beat_) silence_ = silence_.load() + listened;
  send(Kind::beat, (mpi_.rank() + 1) % mpi_.size());

  if (!activity_.works_patiently()) idleness_.reset();
  is_stuck_ = activity_.works_patiently() && idleness_.after(listened) > kMostIdleTimeouts * activity_.timeout.load();
}

// Rank 0 passes signs of life on, so that their number grows with the ranks and not with their square.
void Messenger::send_pulses() {
  if (activity_.wants_stop() && !told_stop_.exchange(true)) send(Kind::stop, activity_.stop_listener);
  const auto now = Clock::now();
  const Seconds interval = activity_.timeout.load() / 8;
  const bool lively = (activity_.works_patiently() && !is_stuck_) || activity_.advances != advances_told_;
  if (lively && now - last_alive_ > interval) {
    advances_told_ = activity_.advances;
    last_alive_ = now;
    send(Kind::alive, 0);
  }
  if (pulse_owed_ && now - last_pulse_ > interval) {
    last_pulse_ = now;
    pulse_owed_ = false;
    send_to_all(Kind::pulse);
  }
}

void Messenger::send(Kind kind, int rank) {
  MPI_Request request{};
  mpi_.call(
      "MPI_Isend",
      [&] {
        ++sent_[rank];
        return MPI_Isend(nullptr, 0, MPI_BYTE, rank, static_cast<int>(kind), channel_.get(), &request);
      },
      rank);
  mpi_.call("MPI_Request_free", [&] { return MPI_Request_free(&request); });
}

void Messenger::send_to_all(Kind kind) {
  for (int rank = 0; rank < mpi_.size(); ++rank) send(kind, rank);
}

bool Messenger::claim_the_report() {
  // Low ranks go first, so that thousands which fail together do not all write to each other.
  listen_for(std::min(mpi_.rank(), 20) * 25ms);
  if (heard_a_claim()) return false;
  send_to_all(Kind::claim);
  listen_for(300ms);
  return lowest_claim_ >= mpi_.rank();
}

std::vector<Messenger::Answer> Messenger::call_the_roll() {
  std::ranges::fill(answers_, Answer::none);
  send_to_all(Kind::roll_call);
  const auto deadline = Clock::now() + 1s;
  const auto silent = [](const std::atomic<Answer>& answer) { return answer == Answer::none; };
  while (Clock::now() < deadline && std::ranges::any_of(answers_, silent)) listen_for(10ms);
  return {answers_.begin(), answers_.end()};
}

}  // namespace windlass
