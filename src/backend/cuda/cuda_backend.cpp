#include "backend/cuda/cuda_backend.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <vector>

#include "backend/cuda/executable.hpp"
#include "base/fail.hpp"

namespace windlass::cuda {
namespace {

/// An arena's place in the shared device block, and in its pinned twin.
struct ArenaPlace {
  ArenaPlace(const Graph& graph, Storage storage, Packing& block)
      : count(arena_count(graph, storage)), offset(block.add(float_bytes(count))) {}

  std::int64_t count;
  std::int64_t offset;
};

/// The nodes up to `end` that no earlier stage has, and the gradients that they finish.
struct Stage {
  std::size_t end = 0;
  Range gradients;
  std::unique_ptr<Event> downloaded;
};

class StagedProgram final : public Program {
 public:
  StagedProgram(Gpu& gpu, Plan plan)
      : gpu_(gpu),
        executable_(gpu, std::move(plan)),
        graph_(executable_.plan().graph),
        weights_(graph_, Storage::weights, arena_layout_),
        gradients_(graph_, Storage::gradients, arena_layout_),
        buffers_(graph_, Storage::buffers, arena_layout_),
        blends_(std::ranges::any_of(graph_.nodes, &Node::is<op::Blend>)) {
    for (const TensorId id : graph_.feeds) feed_offsets_.push_back(feed_layout_.add(graph_[id].bytes()));
    MemoryNeed need = executable_.need();
    need.fixed += gpu.arenas.cost_of(arena_layout_.bytes());
    need.for_batch += feed_layout_.bytes();
    gpu.require_room(need);

    executable_.load();
    arenas_ = gpu.at_least(gpu.arenas, arena_layout_.bytes());
    pinned_arenas_ = gpu.at_least(gpu.pinned_arenas, arena_layout_.bytes(), true);
    feeds_ = gpu.allocate(feed_layout_.bytes());
    pinned_feeds_ = gpu.allocate_pinned(feed_layout_.bytes());
    results_ = gpu.allocate_pinned(float_bytes(executable_.result_count()));

    Addresses addresses{{}, on_device(weights_), on_device(gradients_), on_device(buffers_)};
    for (const std::int64_t offset : feed_offsets_) addresses.feeds.push_back(feeds_.get() + offset);
    tensors_ = executable_.locate(addresses);
    cut_into_stages();
    gpu.last_program = nullptr;  // this one may have the address of one that is gone
  }

  void run(const RunArguments& arguments) override {
    upload(arguments);
    Device& device = gpu_.device();
    std::size_t begin = 0;
    for (const Stage& stage : stages_) {
      while (begin < stage.end) begin = run_until_the_host_is_needed(begin, stage.end, arguments);
      device.follow(Stream::transfer, Stream::compute);
      device.copy(Stream::transfer, pinned(gradients_) + stage.gradients.begin,
                  on_device(gradients_) + stage.gradients.begin, float_bytes(stage.gradients.size()));
      stage.downloaded->record(Stream::transfer);
    }
    executable_.queue_results(tensors_, at_offset<float>(results_));
    if (blends_) device.copy(Stream::compute, pinned(buffers_), on_device(buffers_), float_bytes(buffers_.count));

    for (const Stage& stage : stages_) hand_over(stage, arguments);
    gpu_.finish(Stream::compute);
    if (blends_) std::copy_n(pinned(buffers_), buffers_.count, arguments.arenas.buffers.begin());
  }

  std::span<const float> result(std::size_t index) override {
    const auto& results = executable_.plan().results;
    const float* first = at_offset<float>(results_);
    for (std::size_t i = 0; i < index; ++i) first += graph_[results.at(i)].count();
    return {first, static_cast<std::size_t>(graph_[results.at(index)].count())};
  }

 private:
  float* on_device(const ArenaPlace& arena) const { return at_offset<float>(arenas_, arena.offset); }
  float* pinned(const ArenaPlace& arena) const { return at_offset<float>(pinned_arenas_, arena.offset); }

  void cut_into_stages() {
    for (const Range bucket : gradient_buckets(gradients_.count, gpu_.options().smallest_bucket)) {
      const std::size_t end = bucket.begin == 0 ? graph_.nodes.size() : nodes_before(executable_.plan(), bucket);
      if (!stages_.empty() && stages_.back().end == end) {
        stages_.back().gradients.begin = bucket.begin;
      } else {
        stages_.push_back({end, bucket, gpu_.device().make_event()});
      }
    }
    if (stages_.empty()) stages_.push_back({graph_.nodes.size(), {}, gpu_.device().make_event()});
  }

  /// Launches nodes from `begin` on as one graph, which ends at `end` or with a sum over the workers. Returns its end.
  std::size_t run_until_the_host_is_needed(std::size_t begin, std::size_t end, const RunArguments& arguments) {
    std::size_t last = begin;
    while (last + 1 < end && !graph_.nodes[last].is<op::SumOverWorkers>()) ++last;
    replays_[begin].run(gpu_.device(), [&] { executable_.queue(tensors_, begin, last + 1); });
    if (const Node& node = graph_.nodes[last]; node.is<op::SumOverWorkers>()) {
      std::vector<float> values(graph_[node.output(0)].count());
      gpu_.download(std::as_writable_bytes(std::span(values)), tensors_[node.output(0)].data);
      arguments.sum_over_workers(values);
      gpu_.upload(tensors_[node.output(0)].data, std::as_bytes(std::span(values)));
    }
    return last + 1;
  }

  /// In pieces, so that one crosses the bus while the next is staged.
  void upload(const ArenaPlace& arena, std::span<const float> values) const {
    constexpr std::int64_t kPiece = std::int64_t{1} << 20;
    expect(std::ssize(values) >= arena.count, "the arenas hold the plan's parameters");
    for (std::int64_t first = 0; first < arena.count; first += kPiece) {
      const std::int64_t count = std::min(kPiece, arena.count - first);
      std::copy_n(&values[first], count, pinned(arena) + first);
      gpu_.device().copy(Stream::compute, on_device(arena) + first, pinned(arena) + first, float_bytes(count));
    }
  }

  void upload(const RunArguments& arguments) const {
    expect(arguments.feeds.size() == graph_.feeds.size(), "a run has one array per feed");
    for (std::size_t i = 0; i < feed_offsets_.size(); ++i) {
      std::memcpy(pinned_feeds_.get() + feed_offsets_[i], arguments.feeds[i], graph_[graph_.feeds[i]].bytes());
    }
    gpu_.device().copy(Stream::compute, feeds_.get(), pinned_feeds_.get(), feed_layout_.bytes());
    if (std::exchange(gpu_.last_program, this) == this && arguments.same_values) return;
    upload(weights_, arguments.arenas.weights);
    upload(buffers_, arguments.arenas.buffers);
  }

  void hand_over(const Stage& stage, const RunArguments& arguments) const {
    gpu_.wait([&] { return stage.downloaded->passed(); }, "the GPU");
    if (!stage.gradients.empty()) {
      const std::span finished(pinned(gradients_) + stage.gradients.begin, stage.gradients.size());
      const auto total = arguments.arenas.gradients.subspan(stage.gradients.begin, finished.size());
      if (arguments.accumulate) {
        std::ranges::transform(total, finished, total.begin(), std::plus());
      } else {
        std::ranges::copy(finished, total.begin());
      }
    }
    if (arguments.on_gradients_finished) arguments.on_gradients_finished(stage.gradients.begin);
  }

  Gpu& gpu_;
  Executable executable_;
  const Graph& graph_;
  Packing arena_layout_;
  ArenaPlace weights_, gradients_, buffers_;
  bool blends_;
  Packing feed_layout_;
  std::vector<std::int64_t> feed_offsets_;
  Memory arenas_, pinned_arenas_, feeds_, pinned_feeds_, results_;
  std::vector<Array> tensors_;
  std::vector<Stage> stages_;
  std::map<std::size_t, Replay> replays_;  // by first node
};

}  // namespace

std::string CudaBackend::description() const {
  constexpr std::array kPrecisions{"fp32", "tf32", "bf16"};
  return fmt::format("cuda ({}, {})", gpu_.device().name(), kPrecisions.at(static_cast<std::size_t>(precision())));
}

std::unique_ptr<Program> CudaBackend::compile(Plan plan) {
  return std::make_unique<StagedProgram>(gpu_, std::move(plan));
}

}  // namespace windlass::cuda
