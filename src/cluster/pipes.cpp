#include "cluster/pipes.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <vector>

#include "cluster/runtime.hpp"
#include "cluster/shared_memory.hpp"

namespace windlass {
namespace {

constexpr std::size_t kRingBytesOfARank = std::size_t{2} << 20U;
constexpr std::size_t kSmallestRing = std::size_t{16} << 10U;

/// A stream of bytes from one process to another. All zeros is an empty one.
class Ring {
 public:
  explicit Ring(std::span<std::byte> memory)
      : counters_(reinterpret_cast<Counters*>(memory.data())), bytes_(memory.subspan(sizeof(Counters))) {}

  /// Each moves as much as it can, and takes that off the front of the span.
  void write(std::span<const std::byte>& from) {
    auto written = counters_->written.load(std::memory_order_relaxed);
    for (auto room = bytes_.size() - (written - counters_->read); room > 0 && !from.empty();) {
      const auto part = stretch(written, std::min(room, from.size()));
      std::memcpy(part.data(), from.data(), part.size());
      from = from.subspan(part.size());
      room -= part.size();
      counters_->written = written += part.size();
    }
  }

  void read(std::span<std::byte>& into) {
    auto read = counters_->read.load(std::memory_order_relaxed);
    for (auto ready = counters_->written - read; ready > 0 && !into.empty();) {
      const auto part = stretch(read, std::min(ready, into.size()));
      std::memcpy(into.data(), part.data(), part.size());
      into = into.subspan(part.size());
      ready -= part.size();
      counters_->read = read += part.size();
    }
  }

  std::size_t written() const { return counters_->written; }
  std::size_t bytes_read() const { return counters_->read; }
  std::atomic<bool>& writer_waits() { return counters_->writer_waits; }

 private:
  struct Counters {
    alignas(64) std::atomic<std::size_t> written;
    alignas(64) std::atomic<std::size_t> read;
    std::atomic<bool> writer_waits;
  };

  std::span<std::byte> stretch(std::size_t position, std::size_t most) const {
    const auto rest = bytes_.subspan(position % bytes_.size());
    return rest.first(std::min(rest.size(), most));
  }

  Counters* counters_;
  std::span<std::byte> bytes_;
};

/// The two rings to and from another rank of the host. Each message follows its length.
class Neighbour {
 public:
  Neighbour(Runtime& runtime, int rank, Ring out, Ring in) : runtime_(runtime), rank_(rank), out_(out), in_(in) {}

  void send(Message message) {
    Message length(sizeof(std::size_t));
    view_as<std::size_t>(length.bytes())[0] = message.bytes().size();
    outbox_.push_back(std::move(length));
    outbox_.push_back(std::move(message));
    write();
  }

  bool write() {
    if (outbox_.empty()) return false;
    const auto before = out_.written();
    out_.writer_waits() = true;  // before looking for room, so that the reader cannot make some unnoticed
    for (; !outbox_.empty(); outbox_.pop_front(), sent_ = 0) {
      std::span<const std::byte> rest = outbox_.front().bytes().subspan(sent_);
      out_.write(rest);
      sent_ = outbox_.front().bytes().size() - rest.size();
      if (!rest.empty()) break;
    }
    out_.writer_waits() = !outbox_.empty();
    if (out_.written() == before) return false;
    runtime_.wake(rank_);
    return true;
  }

  bool read(const Pipes::Receiver& receive) {
    if (in_.written() == in_.bytes_read()) return false;
    for (in_.read(missing_); missing_.empty(); in_.read(missing_)) {
      if (arriving_) {
        receive(rank_, *std::exchange(arriving_, std::nullopt));
        missing_ = std::as_writable_bytes(std::span(&length_, 1));
      } else {
        missing_ = arriving_.emplace(length_).bytes();
      }
    }
    if (in_.writer_waits()) runtime_.wake(rank_);
    return true;
  }

  bool all_sent() const { return outbox_.empty(); }

 private:
  Runtime& runtime_;
  int rank_;
  Ring out_;
  Ring in_;
  std::deque<Message> outbox_;
  std::size_t sent_ = 0;  // of the first
  std::size_t length_ = 0;
  std::optional<Message> arriving_;
  std::span<std::byte> missing_ = std::as_writable_bytes(std::span(&length_, 1));
};

/// All ranks of other hosts.
class Network {
 public:
  explicit Network(const Group& everyone) : mpi_(everyone.runtime().mpi()), ranks_(everyone.communicator().get()) {}

  void send(int rank, Message message) {
    Transfer& transfer = leaving_.emplace_back(std::move(message));
    const auto bytes = transfer.message.bytes();
    mpi_.call("MPI_Isend", [&] {
      return MPI_Isend(bytes.data(), mpi_count(bytes.size()), MPI_BYTE, rank, 0, ranks_, &transfer.request);
    });
  }

  bool pump(const Pipes::Receiver& receive) {
    bool moved = leaving_.remove_if([&](Transfer& transfer) { return mpi_.completed(transfer.request); }) > 0;
    // A probe may take a message in and leave it to the next to say so.
    while (start_to_receive() || start_to_receive()) moved = true;  // NOLINT(misc-redundant-expression)
    for (auto& [sender, transfers] : arriving_) {
      for (; !transfers.empty() && mpi_.completed(transfers.front().request); transfers.pop_front()) {
        receive(sender, std::move(transfers.front().message));
        moved = true;
      }
    }
    std::erase_if(arriving_, [](const auto& entry) { return entry.second.empty(); });
    return moved;
  }

  bool all_sent() const { return leaving_.empty(); }

 private:
  struct Transfer {
    explicit Transfer(Message bytes) : message(std::move(bytes)) {}

    Message message;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  bool start_to_receive() {
    int found = 0;
    int size = 0;
    MPI_Message match{};
    MPI_Status status{};
    mpi_.call("MPI_Improbe", [&] { return MPI_Improbe(MPI_ANY_SOURCE, 0, ranks_, &found, &match, &status); });
    if (found == 0) return false;
    mpi_.call("MPI_Get_count", [&] { return MPI_Get_count(&status, MPI_BYTE, &size); });
    Transfer& transfer = arriving_[status.MPI_SOURCE].emplace_back(Message(size));
    mpi_.call("MPI_Imrecv",
              [&] { return MPI_Imrecv(transfer.message.bytes().data(), size, MPI_BYTE, &match, &transfer.request); });
    return true;
  }

  Mpi& mpi_;
  MPI_Comm ranks_;
  std::list<Transfer> leaving_;
  std::map<int, std::deque<Transfer>> arriving_;
};

}  // namespace

class Pipes::Links {
 public:
  explicit Links(const Cluster& cluster) : self_(cluster.self().rank) {
    if (cluster.layout().host_count() > 1) network_.emplace(cluster.form_group([](const RankInfo&) { return true; }));
    const Group& host = cluster.host();
    if (host.size() == 1) return;
    const auto members = static_cast<std::size_t>(host.size());
    const std::size_t bytes = std::max(kSmallestRing, std::bit_floor(kRingBytesOfARank / members));
    const auto inboxes = share_memory(host, members * bytes);
    const auto ring = [&](int from, int to) { return Ring(inboxes[to].subspan(from * bytes, bytes)); };
    for (int member = 0; member < host.size(); ++member) {
      if (member == host.index()) continue;
      const int rank = host.ranks()[member];
      neighbours_.try_emplace(rank, host.runtime(), rank, ring(host.index(), member), ring(member, host.index()));
    }
  }

  void send(int rank, Message message) {
    if (rank == self_) {
      own_.push_back(std::move(message));
    } else if (const auto neighbour = neighbours_.find(rank); neighbour != neighbours_.end()) {
      neighbour->second.send(std::move(message));
    } else {
      network_->send(rank, std::move(message));
    }
  }

  bool pump(const Receiver& receive) {
    bool moved = network_ && network_->pump(receive);
    for (auto& [rank, neighbour] : neighbours_) {
      moved |= neighbour.write();
      moved |= neighbour.read(receive);
    }
    for (; !own_.empty(); own_.pop_front(), moved = true) receive(self_, std::move(own_.front()));
    return moved;
  }

  bool all_sent() const {
    return own_.empty() && (!network_ || network_->all_sent()) &&
           std::ranges::all_of(neighbours_, [](const auto& entry) { return entry.second.all_sent(); });
  }

 private:
  int self_;
  std::deque<Message> own_;
  std::map<int, Neighbour> neighbours_;
  std::optional<Network> network_;
};

Pipes::Pipes(const Cluster& cluster)
    : runtime_(cluster.everyone().runtime()), links_(runtime_.keep(std::make_unique<Links>(cluster)).get()) {}

Pipes::~Pipes() { keep_moving({}); }

void Pipes::send(int rank, Message message) { links_->send(rank, std::move(message)); }

bool Pipes::pump(const Receiver& receive) { return links_->pump(receive); }

bool Pipes::all_sent() const { return links_->all_sent(); }

void Pipes::keep_moving(std::function<bool()> work) {
  if (pump_) runtime_.messenger().remove_pump(*std::exchange(pump_, std::nullopt));
  if (work && !runtime_.alone()) pump_ = runtime_.messenger().add_pump(std::move(work));
}

}  // namespace windlass
