#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cluster/failure.hpp"
#include "cluster/pipes.hpp"
#include "ps/statistics.hpp"
#include "ps/tables/protocol.hpp"

namespace windlass {

class TableOwner;

/// The requests of one call that have no reply yet.
struct detail::PendingCall {
  TableService& service;
  std::shared_ptr<void> outputs;  // keeps them alive
  std::atomic<std::int64_t> unanswered = 0;
  std::optional<Failure> failure;
};

/// One rank's part in all tables (windlass/table.hpp). The servers own the shards; without any, the workers do.
/// An owner serves inside every wait of its rank, and between waits on the helper thread. Tables must not outlive it.
class TableService {
 public:
  /// Takes the outputs of a request, on any thread.
  using Collector = std::function<void(std::span<const std::byte>)>;

  /// Collective over all ranks, after Cluster::assign_roles.
  explicit TableService(Cluster& cluster);
  ~TableService();
  TableService(const TableService&) = delete;
  TableService& operator=(const TableService&) = delete;

  /// Collective over all ranks. Ends this worker's calls, and serves until all workers have ended theirs.
  void close();

  /// Returns once `done`. Each request served meanwhile starts the deadline afresh.
  void serve_until(const std::function<bool()>& done, std::string_view what);

  void advance_clock();
  void synchronize();

  /// Returns once all requests that were sent have been answered.
  void drain();

  /// Collective over all ranks, for a checkpoint. All calls that were sent have then taken effect, and a server holds
  /// later changes back until `release`.
  void halt();
  void release();

  /// Runs `task` on this rank's shard of a table, if it has one.
  void on_own_shard(std::uint64_t table, const std::function<void(const WholeShard&)>& task);

  bool takes_calls() const { return is_worker_ && !closed_; }
  int owners() const { return static_cast<int>(lines_.size()); }
  std::uint64_t number_new_table() { return ++tables_made_; }

  /// Throws the error of an earlier call that nobody has waited for.
  std::shared_ptr<detail::PendingCall> begin_call(std::shared_ptr<void> outputs = {});

  /// Waits while too much is already under way to the owner. A request `in_turn` is kept until the clock advances, and
  /// its call does not wait for it.
  void send(int owner, Message request, const std::shared_ptr<detail::PendingCall>& call, Collector collect = {});

  /// For destructors: it neither waits nor throws an earlier error.
  void drop(std::uint64_t table);

  /// Moves messages and serves requests for a while. Returns whether there is more to do.
  bool pump();
  void wait_for(detail::PendingCall& call);

  /// On any thread.
  double serving_seconds();
  void count_traffic(ExchangeStatistics& counts);

 private:
  struct Sent {
    Message request;  // until it leaves
    std::size_t cost = 0;
    std::shared_ptr<detail::PendingCall> call;
    Collector collect;
  };

  /// This worker's requests to one owner.
  struct Line {
    std::vector<Message> held;
    std::deque<Sent> queued;
    std::deque<Sent> travelling;
    std::size_t travelling_cost = 0;
    std::atomic<std::size_t> cost = 0;  // of the queued and the travelling
  };

  void enqueue(int owner, Message request, std::shared_ptr<detail::PendingCall> call, Collector collect);
  void end_clock(MessageKind kind);
  void dispatch(int owner);
  void transmit(int rank, Message message);
  void receive(int sender, Message message);
  void throw_any_failure();

  Cluster& cluster_;
  bool is_worker_;
  int first_worker_;
  int host_;
  std::vector<int> hosts_;  // by rank
  std::size_t window_;      // the most cost that travels on a line
  bool closed_ = false;
  std::uint64_t tables_made_ = 0;
  std::atomic<std::uint64_t> rounds_served_ = 0;

  std::mutex mutex_;  // guards all below
  std::vector<Line> lines_;
  std::unique_ptr<TableOwner> owner_;  // if this rank is one
  std::optional<Failure> failure_;     // that no call has thrown yet
  std::chrono::duration<double> serving_{};
  ExchangeStatistics traffic_;
  Pipes pipes_;
};

/// A request with its arguments, and room for its keys and inputs.
Message make_request(Request request, std::span<const std::byte> arguments = {});

}  // namespace windlass
