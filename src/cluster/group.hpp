#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace windlass {

class Runtime;
class Communicator;

/// Some ranks of the job, and their small collectives. Every member makes the same calls in the same order, from the
/// thread that `run_ranks` started on. Each wait has the job's deadline, and `what` names it ("the loss") if that
/// passes. A group of one costs nothing.
class Group {
 public:
  /// Collective over the whole job. `ranks` is the caller's group, ascending; all its members give the same list.
  Group(Runtime& runtime, std::vector<int> ranks);

  int size() const { return static_cast<int>(ranks_.size()); }
  int index() const { return index_; }
  const std::vector<int>& ranks() const { return ranks_; }

  /// Replaces `values` with their sums over the members: the same bits on each, and on every run.
  void sum(std::span<double> values, std::string_view what) const;
  void sum(std::span<float> values, std::string_view what) const;

  /// Gives every member the bytes of member `root`.
  void broadcast(std::span<std::byte> bytes, int root, std::string_view what) const;

  /// Likewise for a vector or string of plain data, whose length only the root need know.
  template <typename Container>
  void broadcast_resizing(Container& values, int root, std::string_view what) const {
    auto count = values.size();
    broadcast(std::as_writable_bytes(std::span(&count, 1)), root, what);
    values.resize(count);
    broadcast(std::as_writable_bytes(std::span(values)), root, what);
  }

  void barrier(std::string_view what) const;

  /// Enters a barrier without waiting. The result tells whether all members have entered; ask until they have.
  std::function<bool()> enter_barrier() const;

  /// Refuses on every member, naming `what` ("the net") and a rank that differs, unless all give one fingerprint.
  void agree(std::uint64_t fingerprint, std::string_view what) const;

  /// Not collective: messages from one member to another, which arrive in order and never mix with collectives.
  /// A long one is sent only as it is collected, into a buffer of the same size.
  void post(std::span<const std::byte> bytes, int member, std::string_view what) const;
  void collect(std::span<std::byte> bytes, int member, std::string_view what) const;

  /// Returns a member whose post is there to collect.
  int wait_for_post(std::string_view what) const;

  Runtime& runtime() const { return *runtime_; }
  const Communicator& communicator() const { return *communicator_; }

 private:
  template <typename T>
  void sum_over_tree(std::span<T> values, std::string_view what) const;
  void send(std::span<const std::byte> bytes, int member, std::string_view what, int tag = 0) const;
  void receive(std::span<std::byte> bytes, int member, std::string_view what, int tag = 0) const;

  Runtime* runtime_;
  std::vector<int> ranks_;
  int index_;
  const Communicator* communicator_ = nullptr;  // the runtime's; null for a group of one
};

}  // namespace windlass
