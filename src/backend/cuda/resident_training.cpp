#include "backend/cuda/resident_training.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fail.hpp"
#include "graph/global_statistics.hpp"

namespace windlass::cuda {

ResidentTraining::ResidentTraining(Gpu& gpu, TrainingSettings settings)
    : gpu_(gpu),
      settings_(std::move(settings)),
      buckets_(gradient_buckets(settings_.weight_count, gpu.options().smallest_bucket)) {
  for (const Range rows : settings_.micro_batches) {
    if (!executables_.contains(rows.size())) executables_.try_emplace(rows.size(), gpu, settings_.plan(rows.size()));
    const Executable& executable = executables_.at(rows.size());
    expect(worker_sum_lengths(executable.plan().graph).empty(), "a step that needs the host's sums is not one graph");
    micro_batches_.push_back({rows, &executable, std::vector<std::int64_t>(executable.plan().graph.feeds.size())});
    result_count_ = executable.result_count();
  }
  lay_out_slots();
  allocate();
}

void ResidentTraining::lay_out_slots() {
  const std::int64_t rows = micro_batches_.empty() ? 0 : micro_batches_.back().rows.end;
  slot_layout_.add(rows * static_cast<std::int64_t>(sizeof(std::int64_t)));
  for (const bool fields : {false, true}) {
    fields_offset_ = slot_layout_.bytes();
    for (MicroBatch& micro : micro_batches_) {
      const Graph& graph = micro.executable->plan().graph;
      for (std::size_t i = 0; i < graph.feeds.size(); ++i) {
        if ((i < settings_.field_count) == fields)
          micro.feed_offsets[i] = slot_layout_.add(graph[graph.feeds[i]].bytes());
      }
    }
  }
}

void ResidentTraining::allocate() {
  const std::int64_t arena_bytes = float_bytes(settings_.weight_count);
  const std::int64_t buffer_bytes = float_bytes(settings_.buffer_count);
  // The spare gradients count even where there are none yet, since a smaller micro-batch would bring them.
  MemoryNeed need = executables_.empty() ? MemoryNeed{} : executables_.begin()->second.need();
  need.fixed += 3 * arena_bytes + buffer_bytes + std::ssize(slots_) * slot_layout_.bytes() +
                ResidentOptimizer::history_bytes(settings_.optimizer.rule, settings_.weight_count);
  gpu_.require_room(need);

  for (auto& [rows, executable] : executables_) executable.load();
  weights_ = gpu_.allocate(arena_bytes);
  gradients_ = gpu_.allocate(arena_bytes);
  if (micro_batches_.size() > 1) spare_gradients_ = gpu_.allocate(arena_bytes);
  buffers_ = gpu_.allocate(buffer_bytes);
  optimizer_ =
      std::make_unique<ResidentOptimizer>(gpu_, settings_.optimizer, settings_.segments, settings_.weight_count,
                                          at_offset<float>(weights_), at_offset<float>(gradients_));
  for (Slot& slot : slots_) {
    slot = {gpu_.allocate_pinned(slot_layout_.bytes()), gpu_.allocate(slot_layout_.bytes()),
            gpu_.allocate_pinned(float_bytes(result_count_ * std::ssize(micro_batches_))), gpu_.device().make_event()};
  }
}

void ResidentTraining::join(const Communicator::Id& id, int index, int size) {
  communicator_ = gpu_.device().join(id, index, size);
  wait_for_communicator();
}

void ResidentTraining::wait_for_communicator() const {
  gpu_.wait([&] { return communicator_->ready(); }, "NCCL to reach the other workers");
}

std::int64_t ResidentTraining::row_bytes(std::size_t feed) const {
  const MicroBatch& micro = micro_batches_.front();
  const Graph& graph = micro.executable->plan().graph;
  return graph[graph.feeds[feed]].bytes() / micro.rows.size();
}

bool ResidentTraining::reserve_samples(std::int64_t count) {
  if (micro_batches_.empty()) return false;
  std::int64_t sample_bytes = 0;
  for (std::size_t field = 0; field < settings_.field_count; ++field) sample_bytes += row_bytes(field);
  if (count > gpu_.device().free_bytes() / 2 / sample_bytes) return false;
  for (std::size_t field = 0; field < settings_.field_count; ++field) {
    kept_fields_.push_back(gpu_.allocate(count * row_bytes(field)));
  }
  return true;
}

void ResidentTraining::keep_samples(std::size_t field, std::int64_t first, std::span<const std::byte> rows) {
  gpu_.upload(kept_fields_.at(field).get() + first * row_bytes(field), rows);
}

void ResidentTraining::store(const Arenas& arenas) {
  finish_steps();
  gpu_.upload(weights_.get(), std::as_bytes(arenas.weights));
  gpu_.upload(buffers_.get(), std::as_bytes(arenas.buffers));
}

void ResidentTraining::fetch(const Arenas& arenas) {
  finish_steps();
  gpu_.download(std::as_writable_bytes(arenas.weights), weights_.get());
  gpu_.download(std::as_writable_bytes(arenas.buffers), buffers_.get());
}

void ResidentTraining::step(std::span<const void* const> feeds, std::span<const std::int64_t> samples) {
  const std::size_t turn = steps_ % slots_.size();
  Slot& slot = slots_[turn];
  wait_for(slot);
  fill(slot, feeds, samples);

  Device& device = gpu_.device();
  device.copy(Stream::transfer, slot.device.get(), slot.pinned.get(),
              kept_fields_.empty() ? slot_layout_.bytes() : fields_offset_);
  device.follow(Stream::compute, Stream::transfer);
  replays_[turn].run(device, [&] { queue_step(slot); });
  slot.ended->record(Stream::compute);
  slot.busy = true;
  ++steps_;
}

void ResidentTraining::finish_steps() {
  for (std::size_t age = 0; age < slots_.size(); ++age) wait_for(slots_[(steps_ + age) % slots_.size()]);
}

void ResidentTraining::wait_for(Slot& slot) {
  if (!slot.busy) return;
  // After a network fault the step never ends, and only the communicator knows.
  gpu_.wait([&] { return (!communicator_ || communicator_->ready()) && slot.ended->passed(); },
            communicator_ ? "a step on the workers' GPUs" : "a step on the GPU");
  slot.busy = false;

  std::vector<double>& sums = results_.emplace_back(result_count_);
  const float* results = at_offset<float>(slot.results);
  for (std::int64_t i = 0; i < result_count_ * std::ssize(micro_batches_); ++i) sums[i % result_count_] += results[i];
}

void ResidentTraining::fill(const Slot& slot, std::span<const void* const> feeds,
                            std::span<const std::int64_t> samples) const {
  expect(std::ssize(samples) == (micro_batches_.empty() ? 0 : micro_batches_.back().rows.end),
         "a step has the rows of the micro-batches");
  std::ranges::copy(samples, at_offset<std::int64_t>(slot.pinned));
  for (const MicroBatch& micro : micro_batches_) {
    const Graph& graph = micro.executable->plan().graph;
    expect(feeds.size() == graph.feeds.size(), "a step has one array per feed");
    for (std::size_t i = kept_fields_.size(); i < feeds.size(); ++i) {
      const std::int64_t skipped = i <= settings_.field_count ? micro.rows.begin * row_bytes(i) : 0;
      std::memcpy(slot.pinned.get() + micro.feed_offsets[i], static_cast<const std::byte*>(feeds[i]) + skipped,
                  graph[graph.feeds[i]].bytes());
    }
  }
}

void ResidentTraining::queue_step(const Slot& slot) const {
  optimizer_->queue_begin_step();
  for (std::size_t i = 0; i < micro_batches_.size(); ++i) queue_micro_batch(slot, i);
  if (micro_batches_.empty()) {
    gpu_.device().clear(Stream::compute, gradients_.get(), float_bytes(settings_.weight_count));
    for (const Range bucket : buckets_) queue_exchange(bucket);
  }
  gpu_.device().follow(Stream::compute, Stream::exchange);
  if (optimizer_->clips()) optimizer_->queue_clipped_update();
}

void ResidentTraining::queue_picks(const Slot& slot, const MicroBatch& micro) const {
  const std::int64_t* rows = at_offset<std::int64_t>(slot.device) + micro.rows.begin;
  for (std::size_t field = 0; field < kept_fields_.size(); ++field) {
    const auto pick = [&]<typename Word>(Word /*type*/) {
      const auto words = row_bytes(field) / static_cast<std::int64_t>(sizeof(Word));
      return Kernel(PickRows<Word>{micro.rows.size() * words, words, rows, at_offset<Word>(kept_fields_[field]),
                                   at_offset<Word>(slot.device, micro.feed_offsets[field])});
    };
    gpu_.device().launch(Stream::compute, row_bytes(field) % 4 == 0 ? pick(std::uint32_t{}) : pick(std::uint8_t{}));
  }
}

void ResidentTraining::queue_micro_batch(const Slot& slot, std::size_t index) const {
  const MicroBatch& micro = micro_batches_[index];
  const Executable& executable = *micro.executable;
  queue_picks(slot, micro);
  Addresses addresses{{},
                      at_offset<float>(weights_),
                      at_offset<float>(index == 0 ? gradients_ : spare_gradients_),
                      at_offset<float>(buffers_)};
  for (const std::int64_t offset : micro.feed_offsets) addresses.feeds.push_back(slot.device.get() + offset);
  const std::vector<Array> tensors = executable.locate(addresses);

  std::size_t queued = 0;
  for (const Range bucket : buckets_) {
    const std::size_t end = nodes_before(executable.plan(), bucket);
    executable.queue(tensors, std::exchange(queued, end), end);
    if (index > 0) {
      const Array total = Array{gradients_.get()}.from(bucket.begin);
      gpu_.device().launch(Stream::compute, dense_map(bucket.size(), FunctionOfTwo<op::Binary>{}, total, total,
                                                      Array{spare_gradients_.get()}.from(bucket.begin)));
    }
    if (index + 1 == micro_batches_.size()) queue_exchange(bucket);
  }
  executable.queue(tensors, queued, executable.plan().graph.nodes.size());
  executable.queue_results(tensors, at_offset<float>(slot.results) + index * result_count_);
}

void ResidentTraining::queue_exchange(Range bucket) const {
  gpu_.device().follow(Stream::exchange, Stream::compute);
  if (communicator_) {
    communicator_->sum(at_offset<float>(gradients_) + bucket.begin, bucket.size());
    wait_for_communicator();
  }
  if (!optimizer_->clips()) optimizer_->queue_update(Stream::exchange, bucket);
}

}  // namespace windlass::cuda
