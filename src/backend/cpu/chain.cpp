#include "backend/cpu/chain.hpp"

#include <algorithm>
#include <chrono>
#include <set>

#include "graph/placement.hpp"

namespace windlass::cpu {
namespace {

/// A piece of one tensor that is long enough to make a call's overhead vanish, and leaves cache for the others.
constexpr std::int64_t kLeastPieceBytes = 16384;
/// More of one tensor than this would leave the second-level cache again before it is used.
constexpr std::int64_t kMostPrefetchedBytes = 262144;
/// Kernels keep their filters and sums for as long as their chain runs.
constexpr std::int64_t kMostScratchPerThread = std::int64_t{2} << 20;

std::int64_t batch_of(const Graph& graph, const Kernel& kernel) {
  return kernel.streamed.empty() ? 0 : graph[kernel.streamed[0]].shape[0];
}

bool streams(const Graph& graph, const Kernel& kernel, const Team& team) {
  return !kernel.streamed.empty() && kernel.samples_at_once > 0 && divides_well(batch_of(graph, kernel), team);
}

bool is_written(const Kernel& kernel, TensorId id) {
  const auto writes = [&](const Node& node) {
    return node.outputs.empty() || std::ranges::count(node.outputs, id) > 0;
  };
  return std::ranges::any_of(kernel.nodes, writes);
}

template <typename Work>
void timed(std::span<double> seconds, std::size_t index, const Work& work) {
  if (seconds.empty()) return work();
  const auto start = std::chrono::steady_clock::now();
  work();
  seconds[index] += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

bool Chain::accepts(const Graph& graph, const Kernel& kernel, const Team& team) const {
  if (samples_at_once_ == 0 || !streams(graph, kernel, team) || batch_of(graph, kernel) != batch_) return false;
  const bool both_heavy = std::min(scratch_.bytes(), kernel.scratch_bytes) > kMostScratchPerThread / 16 * team.size();
  if (both_heavy && scratch_.bytes() + kernel.scratch_bytes > kMostScratchPerThread * team.size()) return false;
  // Nothing may need the whole of what the chain has yet to finish.
  const auto is_pending = [&](TensorId id) { return std::ranges::count(whole_written_, graph[id].owner) > 0; };
  const auto is_streamed = [&](TensorId id) {
    return std::ranges::count(streams_, graph[id].owner, &Stream::owner) > 0;
  };
  const auto is_whole = [&](TensorId id) {
    return std::ranges::count(whole_, graph[id].owner, [&](TensorId other) { return graph[other].owner; }) > 0;
  };
  return std::ranges::none_of(kernel.streamed, is_whole) && std::ranges::none_of(kernel.whole, is_pending) &&
         std::ranges::none_of(kernel.whole, is_streamed);
}

void Chain::add(const Graph& graph, Kernel kernel, const Team& team) {
  batch_ = batch_of(graph, kernel);
  if (streams(graph, kernel, team)) samples_at_once_ = std::max(samples_at_once_, kernel.samples_at_once);
  for (const TensorId id : kernel.streamed) {
    if (std::ranges::count(streams_, id, &Stream::tensor) == 0)
      streams_.push_back({id, graph[id].owner, graph[id].bytes() / batch_, kernels_.size(), is_written(kernel, id)});
  }
  for (const TensorId id : kernel.whole) {
    whole_.push_back(id);
    if (is_written(kernel, id)) whole_written_.push_back(graph[id].owner);
  }
  scratch_offsets_.push_back(scratch_.reserve<std::byte>(kernel.scratch_bytes).offset);
  kernels_.push_back(std::move(kernel));
}

std::vector<TensorId> Chain::localise(const Graph& graph, const std::vector<int>& chains_touching, const Team& team) {
  if (samples_at_once_ > 0) {
    const auto largest = std::ranges::max(streams_, {}, &Stream::sample_bytes).sample_bytes;
    samples_at_once_ =
        std::min(std::max(samples_at_once_, kLeastPieceBytes / largest), ceil_div<std::int64_t>(batch_, team.size()));
  }
  std::vector<TensorId> placed = whole_;
  for (Stream& stream : streams_) {
    if (samples_at_once_ == 0 || graph[stream.tensor].storage != Storage::workspace ||
        chains_touching[stream.owner] > 1) {
      placed.push_back(stream.tensor);
      continue;
    }
    const Stream& first = *std::ranges::find(streams_, stream.owner, &Stream::owner);
    stream.local =
        first.local ? first.local : scratch_.reserve<std::byte>(samples_at_once_ * stream.sample_bytes, team.size());
  }
  return placed;
}

std::pair<std::vector<Chain>, std::int64_t> Chain::schedule(Graph& graph, std::span<const TensorId> results,
                                                            std::vector<Kernel> kernels, const Team& team) {
  std::vector<Chain> chains;
  for (Kernel& kernel : kernels) {
    if (chains.empty() || !chains.back().accepts(graph, kernel, team)) chains.emplace_back();
    chains.back().add(graph, std::move(kernel), team);
  }

  std::vector<int> chains_touching(graph.tensors.size());
  for (const TensorId id : results) ++chains_touching[graph[id].owner];
  for (const Chain& chain : chains) {
    std::set<TensorId> owners;
    for (const TensorId id : chain.whole_) owners.insert(graph[id].owner);
    for (const Stream& stream : chain.streams_) owners.insert(stream.owner);
    for (const TensorId owner : owners) ++chains_touching[owner];
  }

  std::vector<std::vector<TensorId>> steps;
  steps.reserve(chains.size() + 1);
  for (Chain& chain : chains) steps.push_back(chain.localise(graph, chains_touching, team));
  steps.emplace_back(results.begin(), results.end());
  return {std::move(chains), pack_workspace(graph, steps)};
}

Prefetcher Chain::needed_after(std::size_t index, const Frame& whole, Range now, Range next) const {
  Prefetcher ahead;
  // Streams are in the order of first use: go round from this kernel's outputs to the next kernel that prefetches.
  const auto is_later = [&](const Stream& s, std::size_t kernel) {
    return s.first_kernel > kernel || (s.first_kernel == kernel && s.written);
  };
  std::size_t relief = index;
  do {
    relief = (relief + 1) % kernels_.size();
  } while (!kernels_[relief].prefetches);
  const auto add = [&](const Stream& s, Range samples) {
    if (s.local || std::ranges::find(streams_, s.owner, &Stream::owner)->tensor != s.tensor) return;
    ahead.add(whole.at<std::byte>(s.tensor) + samples.begin * s.sample_bytes,
              std::min(samples.size() * s.sample_bytes, kMostPrefetchedBytes));
  };
  for (const Stream& s : streams_) {
    if (is_later(s, index) && (relief <= index || !is_later(s, relief))) add(s, now);
  }
  for (const Stream& s : streams_) {
    if (relief <= index && !is_later(s, relief)) add(s, next);
  }
  return ahead;
}

void Chain::run_samples(const Frame& whole, Range samples, int slot, std::span<void*> table,
                        std::span<double> seconds) const {
  for (const TensorId id : whole_) table[id] = whole.tensors[id];
  const auto piece = [&](std::int64_t first) { return overlap({first, first + samples_at_once_}, samples); };
  for (Range now = piece(samples.begin); !now.empty(); now = piece(now.end)) {
    for (const Stream& s : streams_) {
      table[s.tensor] = s.local ? s.local->in(whole, slot) : whole.at<std::byte>(s.tensor) + now.begin * s.sample_bytes;
    }
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      Prefetcher ahead = kernels_[i].prefetches ? needed_after(i, whole, now, piece(now.end)) : Prefetcher();
      const Frame frame{table, whole.scratch + scratch_offsets_[i], Team::alone(slot), now.size(), nullptr, &ahead};
      timed(seconds, i, [&] { kernels_[i].run(frame); });
    }
  }
}

void Chain::run(Frame whole, std::span<void*> tables, std::span<double> seconds) const {
  whole.samples = batch_;
  const auto call_each = [&](auto Kernel::* stage) {
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      Frame frame = whole;
      frame.scratch += scratch_offsets_[i];
      if (const auto& work = kernels_[i].*stage) timed(seconds, i, [&] { work(frame); });
    }
  };
  call_each(&Kernel::begin);
  if (samples_at_once_ == 0) {
    call_each(&Kernel::run);
  } else {
    whole.team.split(batch_, 1, [&](Range samples, int slot) {
      const std::size_t count = whole.tensors.size();
      run_samples(whole, samples, slot, tables.subspan(slot * count, count), slot == 0 ? seconds : std::span<double>());
    });
  }
  call_each(&Kernel::end);
}

}  // namespace windlass::cpu
