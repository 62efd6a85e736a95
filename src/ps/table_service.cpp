#include "ps/table_service.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "ps/tables/table_owner.hpp"

namespace windlass {
namespace {

// A request costs its own bytes and its reply's. Workers share an owner's allowance, within bounds.
constexpr std::size_t kOwnerAllowance = std::size_t{64} << 20U;
constexpr std::size_t kLargestWindow = std::size_t{2} << 20U;
constexpr std::size_t kLeastCost = 1024;

// A pump that always finds work still returns now and then.
constexpr int kMostRounds = 64;

int count_owners(const JobLayout& layout) {
  const int servers = layout.count(Role::server);
  return servers > 0 ? servers : layout.count(Role::worker);
}

}  // namespace

Message make_request(Request request, std::span<const std::byte> arguments) {
  request.argument_bytes = arguments.size();
  Message message(request.inputs_at() + request.input_bytes);
  *part_of<Request>(message) = request;
  std::ranges::copy(arguments, part_of<std::byte>(message, sizeof(Request)));
  return message;
}

// Owners are the first ranks, so an owner's index is its rank.
TableService::TableService(Cluster& cluster)
    : cluster_(cluster),
      is_worker_(cluster.self().role == Role::worker),
      first_worker_(cluster.layout().count(Role::server)),
      host_(cluster.self().host_index),
      window_(std::clamp(kOwnerAllowance / cluster.layout().count(Role::worker), 2 * kMessageBytes, kLargestWindow)),
      lines_(count_owners(cluster.layout())),
      pipes_(cluster) {
  for (const RankInfo& rank : cluster.layout().ranks) hosts_.push_back(rank.host_index);
  if (const int rank = cluster.self().rank; rank < owners()) {
    owner_ = std::make_unique<TableOwner>(rank, owners(), cluster.layout().count(Role::worker), [this] {
      ++rounds_served_;
      cluster_.show_progress();
    });
  }
  pipes_.keep_moving([this] { return pump(); });
}

TableService::~TableService() = default;

void TableService::close() {
  release();
  if (takes_calls()) {
    end_clock(MessageKind::leave);
    drain();
  }
  closed_ = true;
  serve_until(
      [&] {
        const std::scoped_lock lock(mutex_);
        return (!owner_ || owner_->all_left()) && pipes_.all_sent();
      },
      "the workers to end their calls on tables");
  pipes_.keep_moving({});
}

void TableService::serve_until(const std::function<bool()>& done, std::string_view what) {
  for (bool ended = false; !ended;) {
    const auto served = rounds_served_.load();
    cluster_.wait([&] { return (ended = done()) || rounds_served_ != served; }, what);
  }
}

void TableService::advance_clock() {
  begin_call();
  end_clock(MessageKind::tick);
  const auto has_room = [&](const Line& line) { return line.cost <= 2 * window_; };
  cluster_.wait([&] { return std::ranges::all_of(lines_, has_room); }, "the other workers to end a clock");
}

// Nothing may wait until every owner has been told, or two workers could each keep an owner waiting for the other.
void TableService::end_clock(MessageKind kind) {
  {
    const std::scoped_lock lock(mutex_);
    for (int owner = 0; owner < owners(); ++owner) {
      for (Message& request : std::exchange(lines_[owner].held, {})) enqueue(owner, std::move(request), nullptr, {});
      enqueue(owner, make_request({.kind = kind}), nullptr, {});
    }
  }
  pump();
}

void TableService::synchronize() {
  advance_clock();
  drain();
  cluster_.peers().barrier("the workers' calls on tables");
}

void TableService::drain() {
  const auto idle = [](const Line& line) { return line.cost == 0; };
  cluster_.wait([&] { return std::ranges::all_of(lines_, idle); }, "the tables' owners to answer");
  throw_any_failure();
}

void TableService::halt() {
  release();
  drain();
  const auto all_here = cluster_.everyone().enter_barrier();
  cluster_.wake_host();
  serve_until(all_here, "the workers to come to rest");
  if (!is_worker_) {
    const std::scoped_lock lock(mutex_);
    owner_->hold_changes(true);
  }
  cluster_.everyone().barrier("the servers to halt");
}

void TableService::release() {
  const std::scoped_lock lock(mutex_);
  if (owner_) owner_->hold_changes(false);
}

void TableService::on_own_shard(std::uint64_t table, const std::function<void(const WholeShard&)>& task) {
  const std::scoped_lock lock(mutex_);
  if (owner_) task(owner_->whole_shard(table));
}

std::shared_ptr<detail::PendingCall> TableService::begin_call(std::shared_ptr<void> outputs) {
  if (!is_worker_) refuse("only workers use tables and clocks: a server need only return, and serves until all have");
  expect(!closed_, "tables are used before their service closes");
  throw_any_failure();
  return std::make_shared<detail::PendingCall>(*this, std::move(outputs));
}

void TableService::send(int owner, Message request, const std::shared_ptr<detail::PendingCall>& call,
                        Collector collect) {
  Line& line = lines_[owner];
  const bool held = part_of<Request>(request)->in_turn;
  if (!held && line.cost > 2 * window_) {
    pump();
    cluster_.wait([&] { return line.cost <= 2 * window_; }, "a table's owner to take requests");
  }
  const std::scoped_lock lock(mutex_);
  if (held) {
    line.held.push_back(std::move(request));
  } else {
    enqueue(owner, std::move(request), call, std::move(collect));
  }
}

void TableService::drop(std::uint64_t table) {
  if (!takes_calls()) return;
  const std::scoped_lock lock(mutex_);
  for (int owner = 0; owner < owners(); ++owner) {
    auto& held = lines_[owner].held;  // which may still name the table
    Message request = make_request({.kind = MessageKind::drop, .in_turn = !held.empty(), .table = table});
    if (held.empty()) {
      enqueue(owner, std::move(request), nullptr, {});
    } else {
      held.push_back(std::move(request));
    }
  }
}

void TableService::enqueue(int owner, Message request, std::shared_ptr<detail::PendingCall> call, Collector collect) {
  const std::size_t cost = std::max(kLeastCost, request.bytes().size() + part_of<Request>(request)->output_bytes);
  if (call) ++call->unanswered;
  lines_[owner].cost += cost;
  lines_[owner].queued.push_back({std::move(request), cost, std::move(call), std::move(collect)});
  dispatch(owner);
}

void TableService::dispatch(int owner) {
  Line& line = lines_[owner];
  for (; !line.queued.empty() && line.travelling_cost < window_; line.queued.pop_front()) {
    Sent& sent = line.travelling.emplace_back(std::move(line.queued.front()));
    line.travelling_cost += sent.cost;
    transmit(owner, std::move(sent.request));
  }
}

void TableService::transmit(int rank, Message message) {
  const auto bytes = std::ssize(message.bytes());
  if (hosts_[rank] != host_) {
    traffic_.bytes_sent += bytes;
    ++traffic_.messages_sent;
  } else if (rank != cluster_.self().rank) {
    traffic_.bytes_shared += bytes;
  }
  pipes_.send(rank, std::move(message));
}

void TableService::receive(int sender, Message message) {
  if (*part_of<MessageKind>(message) != MessageKind::reply) {
    owner_->hear(sender - first_worker_, std::move(message));
    return;
  }
  Line& line = lines_[sender];
  const Sent& sent = line.travelling.front();
  const auto outputs = message.bytes().subspan(sizeof(Reply));
  if (const int status = part_of<Reply>(message)->failure_status; status != 0) {
    const std::string_view cause(part_of<char>(message, sizeof(Reply)), outputs.size());
    const Failure failure{status, sender == cluster_.self().rank
                                      ? std::string(cause)
                                      : fmt::format("on {}: {}", to_string(cluster_.layout().ranks[sender]), cause)};
    if (!failure_ && !(sent.call && sent.call->failure)) failure_ = failure;
    if (sent.call && !sent.call->failure) sent.call->failure = failure;
  } else if (sent.collect) {
    sent.collect(outputs);
  }
  if (sent.call) --sent.call->unanswered;
  line.travelling_cost -= sent.cost;
  line.cost -= sent.cost;
  line.travelling.pop_front();
  dispatch(sender);
}

bool TableService::pump() {
  const std::scoped_lock lock(mutex_);
  const Pipes::Receiver receiver = [this](int sender, Message message) { receive(sender, std::move(message)); };
  const TableOwner::Replier replier = [this](int worker, Message reply) {
    transmit(first_worker_ + worker, std::move(reply));
  };
  for (int round = 0; round < kMostRounds || hosts_.size() == 1; ++round) {
    const bool moved = pipes_.pump(receiver);
    const auto start = std::chrono::steady_clock::now();
    const bool served = owner_ && owner_->serve(replier);
    if (served) serving_ += std::chrono::steady_clock::now() - start;
    if (!moved && !served) return !pipes_.all_sent();
  }
  return true;
}

void TableService::wait_for(detail::PendingCall& call) {
  if (call.unanswered > 0) pump();
  cluster_.wait([&] { return call.unanswered == 0; }, "a table's owner to answer, which waits for the workers' clocks");
  throw_any_failure();
  if (call.failure) call.failure->raise();
}

void TableService::throw_any_failure() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::exchange(failure_, std::nullopt)->raise();
}

double TableService::serving_seconds() {
  const std::scoped_lock lock(mutex_);
  return serving_.count();
}

void TableService::count_traffic(ExchangeStatistics& counts) {
  const std::scoped_lock lock(mutex_);
  counts.bytes_sent += traffic_.bytes_sent;
  counts.messages_sent += traffic_.messages_sent;
  counts.bytes_shared += traffic_.bytes_shared;
}

}  // namespace windlass
