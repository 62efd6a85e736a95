#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "cluster/cluster.hpp"

namespace windlass {

/// Bytes that are not cleared first, aligned for any number.
class Message {
 public:
  Message() = default;
  explicit Message(std::size_t size) : bytes_(static_cast<std::byte*>(::operator new(size))), size_(size) {}

  std::span<std::byte> bytes() const { return {bytes_.get(), size_}; }

 private:
  struct Release {
    void operator()(std::byte* bytes) const { ::operator delete(bytes); }
  };

  std::unique_ptr<std::byte, Release> bytes_;
  std::size_t size_ = 0;
};

/// Messages from any rank to any rank, itself too, in order for each pair: through rings of shared memory within a
/// host, and through MPI between hosts. Nothing here waits, and all that arrives is taken in, so the callers must
/// bound what they have under way. One thread may use it at a time.
class Pipes {
 public:
  using Receiver = std::function<void(int sender, Message)>;

  /// Collective over all ranks.
  explicit Pipes(const Cluster& cluster);
  ~Pipes();
  Pipes(const Pipes&) = delete;
  Pipes& operator=(const Pipes&) = delete;

  void send(int rank, Message message);

  /// Moves what was sent on, and hands over what has arrived. The receiver may send. Returns whether anything moved.
  bool pump(const Receiver& receive);

  /// No receiver depends on this rank's attention.
  bool all_sent() const;

  /// Runs `work` in each of this rank's waits, and between them on its helper thread, until this is destroyed or gets
  /// empty work. `work` says whether to look again soon.
  void keep_moving(std::function<bool()> work);

 private:
  class Links;
  Runtime& runtime_;
  Links* links_;  // the runtime's, since MPI may still use its buffers after an error
  std::optional<int> pump_;
};

}  // namespace windlass
