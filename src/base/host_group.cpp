#include "base/host_group.hpp"

#include <vector>

#include "base/pages.hpp"

namespace windlass {
namespace {

class SolitaryHostGroup final : public HostGroup {
 public:
  int size() const override { return 1; }
  std::span<std::byte> allocate_shared(std::size_t bytes) override { return blocks_.emplace_back(bytes).as(); }
  void once(const std::function<void()>& work) override { work(); }

 private:
  std::vector<Pages> blocks_;
};

}  // namespace

std::unique_ptr<HostGroup> solitary_host_group() { return std::make_unique<SolitaryHostGroup>(); }

}  // namespace windlass
