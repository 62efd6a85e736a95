#include "cluster/group.hpp"

#include <algorithm>
#include <bit>
#include <memory>

#include "base/fail.hpp"
#include "cluster/runtime.hpp"

namespace windlass {
namespace {

// Keeps counts within MPI's, and gives each part of a long transfer a deadline of its own.
constexpr std::size_t kMostBytesAtOnce = std::size_t{1} << 26U;

constexpr int kPostTag = 1;

template <typename Byte, typename Transfer>
void in_parts(std::span<Byte> bytes, const Transfer& transfer) {
  do {
    const auto part = bytes.first(std::min(bytes.size(), kMostBytesAtOnce));
    transfer(part);
    bytes = bytes.subspan(part.size());
  } while (!bytes.empty());
}

/// Collectives run over a binomial tree of messages. Unlike MPI's own, they add in a known order, can wake a sleeping
/// peer, and know whom they wait for. Node n's parent is n - reach, and its children are n + each lower power of two.
int reach_of(int node, int size) {
  const auto bits = static_cast<unsigned>(node);
  return static_cast<int>(node == 0 ? std::bit_ceil(static_cast<unsigned>(size)) : 1U << std::countr_zero(bits));
}

}  // namespace

Group::Group(Runtime& runtime, std::vector<int> ranks)
    : runtime_(&runtime),
      ranks_(std::move(ranks)),
      index_(static_cast<int>(std::ranges::find(ranks_, runtime.self().rank) - ranks_.begin())) {
  expect(index_ < size(), "a rank is in its own group");
  if (runtime.alone()) return;
  runtime.meet("all ranks to form groups");
  auto communicator = Communicator::split(runtime.mpi(), size() == 1 ? MPI_UNDEFINED : ranks_.front());
  if (size() > 1) communicator_ = &runtime.keep(std::move(communicator));
}

void Group::send(std::span<const std::byte> bytes, int member, std::string_view what, int tag) const {
  in_parts(bytes, [&](std::span<const std::byte> part) {
    MPI_Request request{};
    runtime_->mpi().call("MPI_Isend", [&] {
      return MPI_Isend(part.data(), mpi_count(part.size()), MPI_BYTE, member, tag, communicator_->get(), &request);
    });
    runtime_->wake(ranks_[member]);
    runtime_->wait(request, what, ranks_[member]);
  });
}

void Group::receive(std::span<std::byte> bytes, int member, std::string_view what, int tag) const {
  constexpr std::size_t kSentWithoutWaiting = 128;
  in_parts(bytes, [&](std::span<std::byte> part) {
    MPI_Request request{};
    runtime_->mpi().call("MPI_Irecv", [&] {
      return MPI_Irecv(part.data(), mpi_count(part.size()), MPI_BYTE, member, tag, communicator_->get(), &request);
    });
    runtime_->wait(request, what, ranks_[member]);
    if (part.size() > kSentWithoutWaiting) runtime_->wake(ranks_[member]);
  });
}

void Group::post(std::span<const std::byte> bytes, int member, std::string_view what) const {
  send(bytes, member, what, kPostTag);
}

void Group::collect(std::span<std::byte> bytes, int member, std::string_view what) const {
  receive(bytes, member, what, kPostTag);
}

int Group::wait_for_post(std::string_view what) const {
  MPI_Status status{};
  const auto arrived = [&] {
    int found = 0;
    // A probe may take a message in and leave it to the next to say so, and a nap must not come between the two.
    for (int probes = 0; probes < 2 && found == 0; ++probes) {
      runtime_->mpi().call("MPI_Iprobe",
                           [&] { return MPI_Iprobe(MPI_ANY_SOURCE, kPostTag, communicator_->get(), &found, &status); });
    }
    return found != 0;
  };
  runtime_->wait(arrived, what);
  return status.MPI_SOURCE;
}

void Group::broadcast(std::span<std::byte> bytes, int root, std::string_view what) const {
  const int node = (index_ - root + size()) % size();
  const int reach = reach_of(node, size());
  if (node != 0) receive(bytes, (node - reach + root) % size(), what);
  for (int step = reach / 2; step > 0; step /= 2) {
    if (node + step < size()) send(bytes, (node + step + root) % size(), what);
  }
}

template <typename T>
void Group::sum_over_tree(std::span<T> values, std::string_view what) const {
  const int reach = reach_of(index_, size());
  for (int step = 1; step < reach && index_ + step < size(); step *= 2) {
    std::vector<T> others(values.size());
    receive(std::as_writable_bytes(std::span(others)), index_ + step, what);
    std::ranges::transform(values, others, values.begin(), std::plus{});
  }
  if (index_ != 0) send(std::as_bytes(values), index_ - reach, what);
  broadcast(std::as_writable_bytes(values), 0, what);
}

void Group::sum(std::span<double> values, std::string_view what) const { sum_over_tree(values, what); }

void Group::sum(std::span<float> values, std::string_view what) const { sum_over_tree(values, what); }

void Group::barrier(std::string_view what) const {
  std::atomic_thread_fence(std::memory_order_seq_cst);  // members may share memory
  sum_over_tree(std::span<float>{}, what);
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

std::function<bool()> Group::enter_barrier() const {
  if (size() == 1) return [] { return true; };
  Mpi& mpi = runtime_->mpi();
  MPI_Request request{};
  mpi.call("MPI_Ibarrier", [&] { return MPI_Ibarrier(communicator_->get(), &request); });
  return [&mpi, pending = std::make_shared<MPI_Request>(request)] { return mpi.completed(*pending); };
}

void Group::agree(std::uint64_t fingerprint, std::string_view what) const {
  auto first = fingerprint;
  broadcast(std::as_writable_bytes(std::span(&first, 1)), 0, what);
  std::vector<float> differs(size());
  differs[index_] = fingerprint == first ? 0 : 1;
  sum(differs, what);
  const auto other = std::ranges::find(differs, 1.0F);
  if (other == differs.end()) return;
  const auto& all = runtime_->layout().ranks;
  refuse("{} differs between {} and {}", what, to_string(all[ranks_.front()]),
         to_string(all[ranks_[other - differs.begin()]]));
}

}  // namespace windlass
