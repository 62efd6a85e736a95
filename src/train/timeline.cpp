#include "train/timeline.hpp"

#include <fmt/format.h>

#include <iterator>

#include "base/json.hpp"

namespace windlass {
namespace {

constexpr std::size_t kSpansOfAllRanks = std::size_t{1} << 19U;

// Perfetto takes process 0 for the kernel's idle task.
int process_of(const RankInfo& rank) { return rank.rank + 1; }

std::string events_of(const RankInfo& rank, const std::vector<Timeline::Span>& spans, int rank_count) {
  const int process = process_of(rank);
  const Json label = {{"ph", "M"}, {"name", "process_name"}, {"pid", process}, {"args", {{"name", to_string(rank)}}}};
  std::string text = text_of(label, kOneLine);
  for (const Timeline::Span& span : spans) {
    constexpr double kMicroseconds = 1e-3;
    fmt::format_to(std::back_inserter(text), R"(,{{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f}}})",
                   span.name.data(), process, span.on_helper_thread ? process + rank_count : process,
                   static_cast<double>(span.start_ns) * kMicroseconds,
                   static_cast<double>(span.length_ns) * kMicroseconds);
    text += '\n';
  }
  return text;
}

}  // namespace

Timeline::Timeline(const Cluster& cluster)
    : cluster_(cluster), capacity_(kSpansOfAllRanks / cluster.everyone().size()) {
  spans_.reserve(capacity_);
  // Hosts' clocks are unrelated, and are matched by the barrier. The ranks of a host read one clock.
  cluster.everyone().barrier("the start of the timeline");
  origin_ = Clock::now();
  cluster.host().broadcast(std::as_writable_bytes(std::span(&origin_, 1)), 0, "the start of the timeline");
}

void Timeline::add(std::string_view name, Clock::time_point start, Clock::time_point end) {
  Span span{.start_ns = std::chrono::nanoseconds(start - origin_).count(),
            .length_ns = std::chrono::nanoseconds(end - start).count(),
            .name = {},
            .on_helper_thread = std::this_thread::get_id() != main_thread_};
  name.copy(span.name.data(), span.name.size() - 1);
  const std::scoped_lock lock(mutex_);
  if (spans_.size() < capacity_) spans_.push_back(span);
}

bool Timeline::collect(const std::function<void(std::string_view text)>& write) const {
  bool full = false;
  if (write) write(R"({"displayTimeUnit":"ms","traceEvents":[)");
  for (const RankInfo& rank : cluster_.layout().ranks) {
    std::vector<Span> spans;
    if (rank.rank == cluster_.self().rank) {
      const std::scoped_lock lock(mutex_);
      spans = spans_;
    }
    cluster_.everyone().broadcast_resizing(spans, rank.rank, "a rank's timeline");
    full = full || spans.size() == capacity_;
    if (write) write((rank.rank == 0 ? "\n" : ",") + events_of(rank, spans, cluster_.everyone().size()));
  }
  if (write) write("]}\n");
  return full;
}

}  // namespace windlass
