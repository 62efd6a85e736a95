#include "cluster/host_peers.hpp"

#include "cluster/runtime.hpp"
#include "cluster/shared_memory.hpp"

namespace windlass {
namespace {

class HostPeers final : public HostGroup {
 public:
  explicit HostPeers(Group group) : group_(std::move(group)) {}

  int size() const override { return group_.size(); }

  std::span<std::byte> allocate_shared(std::size_t bytes) override { return share_block(group_, bytes); }

  void once(const std::function<void()>& work) override {
    constexpr std::string_view kWhat = "work that is done once on each host";
    group_.barrier(kWhat);  // the work may overwrite what the others were reading
    Failure outcome{.status = 0};
    if (group_.index() == 0) outcome = failure_of([&] { group_.runtime().patiently(work); }).value_or(outcome);
    group_.barrier(kWhat);
    group_.broadcast(std::as_writable_bytes(std::span(&outcome.status, 1)), 0, kWhat);
    if (outcome.status == 0) return;
    group_.broadcast_resizing(outcome.message, 0, kWhat);
    outcome.raise();
  }

 private:
  Group group_;
};

}  // namespace

std::unique_ptr<HostGroup> host_group_of(Group group) { return std::make_unique<HostPeers>(std::move(group)); }

}  // namespace windlass
