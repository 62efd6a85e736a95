#include "ps/tables/table_owner.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "cluster/failure.hpp"

namespace windlass {
namespace {

Message reply_of(std::size_t bytes, int failure_status = 0) {
  Message reply(sizeof(Reply) + bytes);
  *part_of<Reply>(reply) = {.failure_status = failure_status};
  return reply;
}

Message reply_with(std::string_view text, int failure_status = 0) {
  Message reply = reply_of(text.size(), failure_status);
  std::ranges::copy(text, part_of<char>(reply, sizeof(Reply)));
  return reply;
}

std::span<std::byte> outputs_of(const Message& reply) { return reply.bytes().subspan(sizeof(Reply)); }

}  // namespace

TableOwner::TableOwner(int owner, int owners, int workers, std::function<void()> show_progress)
    : owner_(owner), owners_(owners), show_progress_(std::move(show_progress)), workers_(workers) {}

bool TableOwner::serve(const Replier& reply) {
  bool served = false;
  for (int worker = 0; worker < std::ssize(workers_); ++worker) {
    auto& requests = workers_[worker].requests;
    for (; !requests.empty() && may_run(worker, *part_of<Request>(requests.front())); requests.pop_front()) {
      Message answer;
      if (const auto failure = failure_of([&] { answer = run(worker, requests.front()); })) {
        answer = reply_with(failure->message, failure->status);
      }
      reply(worker, std::move(answer));
      served = true;
    }
  }
  if (served) show_progress_();
  return served;
}

bool TableOwner::may_run(int worker, const Request& request) const {
  if (holding_ && (request.changes || request.kind == MessageKind::drop)) return false;
  if (request.in_turn && !has_turn(worker)) return false;
  if (request.kind == MessageKind::create || request.kind == MessageKind::drop) return true;
  return std::ranges::all_of(std::array{request.table, request.other}, [&](std::uint64_t number) {
    const auto table = tables_.find(number);
    if (table == tables_.end()) return true;
    return workers_[worker].clock - slowest_clock_ <= table->second.shape.staleness &&
           !(request.changes && table->second.pagers > 0);
  });
}

// A worker whose next request waits its turn has done all its reads of this clock.
bool TableOwner::has_turn(int worker) const {
  const std::int64_t clock = workers_[worker].clock;
  for (int index = 0; index < std::ssize(workers_); ++index) {
    const Worker& other = workers_[index];
    if (other.clock > clock) continue;
    if (index < worker || other.clock < clock) return false;
    if (other.requests.empty() || !part_of<Request>(other.requests.front())->in_turn) return false;
  }
  return true;
}

Message TableOwner::run(int worker, const Message& message) {
  const Request& request = *part_of<Request>(message);
  Message reply = reply_of(request.output_bytes);
  switch (request.kind) {
    case MessageKind::reply:
      break;
    case MessageKind::create:
      create(message);
      break;
    case MessageKind::drop:
      if (++tables_.at(request.table).drops == std::ssize(workers_)) tables_.erase(request.table);
      break;
    case MessageKind::reset:
      shard(request.table).rows().reset();
      break;
    case MessageKind::on_keys:
    case MessageKind::on_range:
      std::ranges::fill(outputs_of(reply), std::byte{});  // a user's function may leave some alone
      shard(request.table).run_on_rows(message, outputs_of(reply));
      break;
    case MessageKind::on_stored:
      std::ranges::copy(message.bytes().subspan(request.inputs_at()), outputs_of(reply).begin());
      shard(request.table)
          .run_on_stored(message, request.other == 0 ? nullptr : &shard(request.other), outputs_of(reply));
      break;
    case MessageKind::on_shard: {
      const std::string_view arguments(part_of<char>(message, sizeof(Request)), request.argument_bytes);
      return reply_with(task_numbered(request.function)(whole_shard(request.table, arguments)));
    }
    case MessageKind::page:
      return next_page(request);
    case MessageKind::tick:
    case MessageKind::leave:
      workers_[worker].clock = request.kind == MessageKind::tick ? workers_[worker].clock + 1 : kLeft;
      slowest_clock_ = std::ranges::min_element(workers_, {}, &Worker::clock)->clock;
      break;
  }
  return reply;
}

void TableOwner::create(const Message& message) {
  const std::uint64_t number = part_of<Request>(message)->table;
  const TableShape& shape = *part_of<TableShape>(message, sizeof(Request));
  const auto [table, first] = tables_.try_emplace(number, Held{.shape = shape});
  if (first) table->second.shard.emplace(shape, number, owner_, owners_);
  if (table->second.shape == shape) return;
  table->second.shard.reset();  // no call may run on rows of another size than it expects
  refuse("the workers differ on table {}: all must make the same tables in the same order", number);
}

Message TableOwner::next_page(const Request& request) {
  const WholeShard from = whole_shard(request.table);
  int& pagers = tables_.at(request.table).pagers;
  std::uint64_t cursor = request.first;
  std::vector<std::uint64_t> keys(request.rows);
  std::vector<std::byte> values(request.rows * from.shape.row_bytes());
  keys.resize(copy_rows(from.rows, from.shape, cursor, request.rows, keys.data(), values.data()));
  values.resize(keys.size() * from.shape.row_bytes());
  pagers += (request.first == 0 ? 1 : 0) - (keys.size() < request.rows ? 1 : 0);

  keys.insert(keys.begin(), cursor);
  const auto key_bytes = std::as_bytes(std::span(keys));
  Message reply = reply_of(key_bytes.size() + values.size());
  std::ranges::copy(values, std::ranges::copy(key_bytes, outputs_of(reply).begin()).out);
  return reply;
}

WholeShard TableOwner::whole_shard(std::uint64_t table, std::string_view arguments) {
  TableShard& whole = shard(table);
  return {whole.rows(), whole.shape(), owner_, owners_, arguments, show_progress_};
}

TableShard& TableOwner::shard(std::uint64_t table) {
  std::optional<TableShard>& shard = tables_.at(table).shard;
  if (!shard) refuse("table {} could not be made: memory ran out, or the workers differ on its shape", table);
  return *shard;
}

}  // namespace windlass
