#include "ps/tables/calls.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/fail.hpp"

namespace windlass {
namespace {

using detail::Call;
using detail::Outputs;
using detail::PendingCall;
using detail::TableHandle;

constexpr std::int64_t kWidestRow = std::int64_t{1} << 27;  // a row travels as one message
constexpr std::int64_t kMostDenseValues = std::int64_t{1} << 48;

void check(const TableShape& shape) {
  if (shape.width < 1 || shape.width > kWidestRow) {
    refuse("a table's rows hold from 1 to {} values, not {}", kWidestRow, shape.width);
  }
  if (shape.rows > kMostDenseValues / shape.width) {
    refuse("a dense table of {} rows of {} has over 2^48 values: make it sparse", shape.rows, shape.width);
  }
  if (shape.staleness < 0) refuse("a staleness of {} is negative: for no bound, use kAsynchronous", shape.staleness);
  if (shape.repeatable && shape.staleness > 0)
    refuse("a repeatable table has a staleness of 0, not {}", shape.staleness);
  if (!std::isfinite(shape.random_range)) refuse("a table's random_range is {}", shape.random_range);
}

std::string describe(const TableShape& shape) {
  return shape.sparse() ? fmt::format("sparse with rows of {}", shape.width)
                        : fmt::format("dense with {} rows of {}", shape.rows, shape.width);
}

void check_pair(const TableHandle& table, const TableHandle& other, detail::Visit visit) {
  const TableShape& one = table.shape();
  const TableShape& two = other.shape();
  const bool absorbing = visit == detail::Visit::others_then_reset;
  if (&table.service() != &other.service() || one.rows != two.rows || (!absorbing && one.width != two.width)) {
    refuse("two tables do not match: one is {}, and the other {}", describe(one), describe(two));
  }
  if (absorbing && one.repeatable && !two.repeatable) refuse("the sums of a repeatable table must be repeatable too");
}

Request request_for(MessageKind kind, const TableHandle& table, const Call& call) {
  if (call.other != nullptr) check_pair(table, *call.other, call.visit);
  return {.kind = kind,
          .changes = call.changes,
          .in_turn = call.changes && table.shape().repeatable,
          .visit = call.visit,
          .table = table.number(),
          .other = call.other == nullptr ? 0 : call.other->number(),
          .function = call.function};
}

/// Constant sizes let the compiler copy narrow rows without a call.
template <typename Copy>
void with_stride(std::size_t stride, const Copy& copy) {
  if (stride == 4) {
    copy(std::integral_constant<std::size_t, 4>{});
  } else if (stride == 8) {
    copy(std::integral_constant<std::size_t, 8>{});
  } else if (stride > 0) {
    copy(stride);
  }
}

/// Cuts a call on some rows into requests of bounded size.
class RowCall {
 public:
  RowCall(MessageKind kind, const TableHandle& table, const Call& call, std::span<const std::uint64_t> keys,
          std::size_t rows, std::span<const std::byte> inputs, Outputs outputs)
      : service_(table.service()),
        request_(request_for(kind, table, call)),
        arguments_(call.arguments),
        keys_(keys),
        inputs_(inputs),
        outputs_(outputs.bytes),
        input_stride_(rows == 0 ? 0 : inputs.size() / rows),
        output_stride_(rows == 0 ? 0 : outputs_.size() / rows),
        pending_(service_.begin_call(std::move(outputs.owner))) {
    const std::size_t value_bytes = table.shape().value_bytes;
    if (input_stride_ * rows != inputs.size() || input_stride_ % value_bytes != 0) {
      refuse("{} values do not divide among {} keys", inputs.size() / value_bytes, rows);
    }
  }

  std::size_t rows_per_request() const {
    return std::max<std::size_t>(1, kMessageBytes / std::max(sizeof(std::uint64_t) + input_stride_, output_stride_));
  }

  /// The call's rows from `first` on, as many as fit and at most `most`.
  void send_stretch(int owner, std::size_t first, std::size_t most) {
    const std::size_t rows = std::min(most, rows_per_request());
    request_.first = first;
    Message message = message_for(rows);
    if (!keys_.empty())
      std::ranges::copy(keys_.subspan(first, rows), part_of<std::uint64_t>(message, request_.keys_at()));
    std::ranges::copy(inputs_.subspan(first * input_stride_, rows * input_stride_),
                      part_of<std::byte>(message, request_.inputs_at()));
    const auto into = outputs_.subspan(first * output_stride_);
    service_.send(owner, std::move(message), pending_,
                  [into](auto outputs) { std::ranges::copy(outputs, into.begin()); });
  }

  /// The call's rows at `places`, which count from `first`.
  void send_picked(int owner, std::size_t first, std::span<const std::uint32_t> places) {
    Message message = message_for(places.size());
    std::ranges::transform(places, part_of<std::uint64_t>(message, request_.keys_at()),
                           [keys = &keys_[first]](auto place) { return keys[place]; });
    with_stride(input_stride_, [&](auto stride) {
      auto* to = part_of<std::byte>(message, request_.inputs_at());
      const std::byte* from = &inputs_[first * stride];
      for (const auto place : places) std::memcpy(std::exchange(to, to + stride), from + place * stride, stride);
    });
    TableService::Collector collect;
    if (output_stride_ > 0) {
      collect = [places = std::vector(places.begin(), places.end()), to = &outputs_[first * output_stride_],
                 bytes = output_stride_](std::span<const std::byte> outputs) {
        with_stride(bytes, [&](auto stride) {
          const std::byte* from = outputs.data();
          for (const auto place : places) std::memcpy(to + place * stride, std::exchange(from, from + stride), stride);
        });
      };
    }
    service_.send(owner, std::move(message), pending_, std::move(collect));
  }

  std::shared_ptr<PendingCall> launch() {
    service_.pump();
    return pending_;
  }

 private:
  Message message_for(std::size_t rows) {
    request_.rows = rows;
    request_.argument_bytes = arguments_.size();
    request_.input_bytes = rows * input_stride_;
    request_.output_bytes = rows * output_stride_;
    return make_request(request_, arguments_);
  }

  TableService& service_;
  Request request_;
  std::span<const std::byte> arguments_;
  std::span<const std::uint64_t> keys_;
  std::span<const std::byte> inputs_;
  std::span<std::byte> outputs_;
  std::size_t input_stride_;
  std::size_t output_stride_;
  std::shared_ptr<PendingCall> pending_;
};

/// Sorts the keys by owner, a slice at a time, so that its lists stay small and all owners get work early.
void send_to_owners(RowCall& call, std::span<const std::uint64_t> keys, const RowPlacement& placement, int owners) {
  constexpr std::size_t kLongestSlice = std::size_t{1} << 20U;
  const std::size_t most = call.rows_per_request();
  const std::size_t slice = std::min({most * owners, kLongestSlice, keys.size()});
  std::vector<std::vector<std::uint32_t>> places(owners);
  for (auto& list : places) list.reserve(slice / owners * 9 / 8);
  for (std::size_t first = 0; first < keys.size(); first += slice) {
    const auto some = keys.subspan(first, std::min(slice, keys.size() - first));
    for (std::uint32_t i = 0; i < some.size(); ++i) places[placement.owner_of(some[i])].push_back(i);
    for (int owner = 0; owner < owners; ++owner) {
      const std::span list = places[owner];
      for (std::size_t at = 0; at < list.size(); at += most) {
        call.send_picked(owner, first, list.subspan(at, std::min(most, list.size() - at)));
      }
      places[owner].clear();
    }
  }
}

/// `answers`, if given, gets each owner's outputs.
std::shared_ptr<PendingCall> send_to_all(TableService& service, const Request& request,
                                         std::span<const std::byte> arguments, std::span<const std::byte> inputs = {},
                                         const std::shared_ptr<std::vector<std::string>>& answers = {}) {
  auto pending = service.begin_call(answers);
  for (int owner = 0; owner < service.owners(); ++owner) {
    Message message = make_request(request, arguments);
    std::ranges::copy(inputs, message.bytes().last(inputs.size()).begin());
    service.send(owner, std::move(message), pending, [owner, into = answers.get()](auto outputs) {
      if (into) (*into)[owner].assign(reinterpret_cast<const char*>(outputs.data()), outputs.size());
    });
  }
  service.pump();
  return pending;
}

std::vector<std::string> ask_all(TableService& service, const Request& request, std::span<const std::byte> arguments,
                                 std::span<const std::byte> inputs = {}) {
  const auto answers = std::make_shared<std::vector<std::string>>(service.owners());
  service.wait_for(*send_to_all(service, request, arguments, inputs, answers));
  return std::move(*answers);
}

}  // namespace

bool detail::has_ended(PendingCall& call) {
  call.service.pump();
  return call.unanswered == 0;
}

void detail::wait_for(PendingCall& call) { call.service.wait_for(call); }

TableHandle::TableHandle(TableService& service, const TableShape& shape) : service_(&service), shape_(shape) {
  check(shape);
  number_ = service.number_new_table();
  if (!service.takes_calls()) return;
  send_to_all(service, {.kind = MessageKind::create, .table = number_}, std::as_bytes(std::span(&shape, 1)));
}

TableHandle::~TableHandle() {
  if (service_ != nullptr) service_->drop(number_);
}

TableService& TableHandle::service() const {
  if (service_ == nullptr) throw std::logic_error("a table was used after it was moved from");
  return *service_;
}

std::shared_ptr<PendingCall> TableHandle::on_keys(const Call& call, std::span<const std::uint64_t> keys,
                                                  std::span<const std::byte> inputs, Outputs outputs) const {
  if (!shape_.sparse() && !keys.empty() && std::cmp_greater_equal(std::ranges::max(keys), shape_.rows)) {
    refuse("key {} is beyond a dense table of {} rows", std::ranges::max(keys), shape_.rows);
  }
  RowCall rows(MessageKind::on_keys, *this, call, keys, keys.size(), inputs, std::move(outputs));
  if (const int owners = service().owners(); owners > 1) {
    send_to_owners(rows, keys, RowPlacement(shape_, owners), owners);
  } else {
    for (std::size_t at = 0; at < keys.size(); at += rows.rows_per_request())
      rows.send_stretch(0, at, keys.size() - at);
  }
  return rows.launch();
}

std::shared_ptr<PendingCall> TableHandle::on_stored(const Call& call) const {
  return send_to_all(service(), request_for(MessageKind::on_stored, *this, call), call.arguments);
}

std::vector<std::byte> TableHandle::fold(const Call& call, std::span<const std::byte> neutral) const {
  Request request = request_for(MessageKind::on_stored, *this, call);
  request.input_bytes = request.output_bytes = neutral.size();
  std::vector<std::byte> results;
  for (const std::string& answer : ask_all(service(), request, call.arguments, neutral)) {
    std::ranges::copy(std::as_bytes(std::span(answer)), std::back_inserter(results));
  }
  return results;
}

std::shared_ptr<PendingCall> call_on_all_rows(const TableHandle& table, const Call& call,
                                              std::span<const std::byte> inputs, Outputs outputs) {
  const int owners = table.service().owners();
  const RowPlacement placement(table.shape(), owners);
  RowCall rows(MessageKind::on_range, table, call, {}, table.shape().rows, inputs, std::move(outputs));
  const auto most = static_cast<std::int64_t>(rows.rows_per_request());
  for (std::int64_t done = 0; done < placement.rows_of(0).size(); done += most) {
    for (int owner = 0; owner < owners; ++owner) {
      const Range owned = placement.rows_of(owner);
      if (done < owned.size()) rows.send_stretch(owner, owned.begin + done, owned.size() - done);
    }
  }
  return rows.launch();
}

void reset_shards(const TableHandle& table) {
  wait_for(*send_to_all(table.service(), request_for(MessageKind::reset, table, {.changes = true}), {}));
}

void read_pages(const TableHandle& table,
                const std::function<void(std::span<const std::uint64_t>, std::span<const std::byte>)>& take) {
  const std::size_t entry_bytes = sizeof(std::uint64_t) + table.shape().row_bytes();
  Request request = request_for(MessageKind::page, table, {});
  request.rows = std::max<std::size_t>(1, kMessageBytes / entry_bytes);
  for (int owner = 0; owner < table.service().owners(); ++owner) {
    request.first = 0;
    for (std::size_t rows = request.rows; rows == request.rows;) {
      const auto page = std::make_shared<Message>();
      const auto pending = table.service().begin_call(page);
      table.service().send(owner, make_request(request), pending, [&into = *page](auto outputs) {
        into = Message(outputs.size());
        std::ranges::copy(outputs, into.bytes().begin());
      });
      wait_for(*pending);
      const auto* words = part_of<const std::uint64_t>(*page);
      request.first = words[0];
      rows = (page->bytes().size() - sizeof(std::uint64_t)) / entry_bytes;
      take({words + 1, rows}, page->bytes().last(rows * table.shape().row_bytes()));
    }
  }
}

std::vector<std::string> run_on_shards(const TableHandle& table, std::uint64_t task, std::string_view arguments,
                                       bool changes) {
  const Request request{.kind = MessageKind::on_shard, .changes = changes, .table = table.number(), .function = task};
  return ask_all(table.service(), request, std::as_bytes(std::span(arguments)));
}

}  // namespace windlass
