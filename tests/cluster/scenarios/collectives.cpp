#include <algorithm>
#include <bit>
#include <vector>

#include "base/fail.hpp"
#include "cluster/scenarios/scenarios.hpp"

namespace windlass::scenarios {
namespace {

std::string refusal_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

void check_group(const Group& group) {
  const int size = group.size();
  std::vector<float> many(100000, static_cast<float>(group.index() + 1));
  group.sum(many, "floats");
  require(std::ranges::all_of(many, [&](float sum) { return 2 * static_cast<int>(sum) == size * (size + 1); }), "sum");

  double inexact = 1.0 / (group.index() + 3);
  group.sum(std::span(&inexact, 1), "a double");
  group.agree(std::bit_cast<std::uint64_t>(inexact), "a rounded sum");

  for (int root = 0; root < size; ++root) {
    std::string text = group.index() == root ? std::string(root * 5000, 'x') : "stale";
    group.broadcast_resizing(text, root, "text");
    require(text == std::string(root * 5000, 'x'), "broadcast");
  }

  const auto refusal = refusal_of([&] { group.agree(group.index() == size - 1, "the net"); });
  require(size == 1 ? refusal.empty()
                    : refusal.starts_with("the net differs") &&
                          refusal.find(fmt::format("and rank {} ", group.ranks().back())) != std::string::npos,
          "a different fingerprint is named: " + refusal);
}

void check_host_group(HostGroup& host, bool first) {
  constexpr std::size_t kBytes = 10001;
  const auto memory = host.allocate_shared(first ? kBytes : 7);
  require(memory.size() == kBytes && std::bit_cast<std::uintptr_t>(memory.data()) % 4096 == 0,
          "shared memory's extent");
  require(std::ranges::count(memory, std::byte{0}) == std::ssize(memory), "shared memory starts as zeros");
  host.once([&] { memory.back() = std::byte{static_cast<unsigned char>(std::to_integer<int>(memory.back()) + 1)}; });
  require(memory.back() == std::byte{1}, "work is done once and seen by all");
  require(refusal_of([&] { host.once([] { refuse("bad index"); }); }) == "bad index", "its error reaches all");
  require(host.allocate_shared(0).empty(), "no memory at all");
}

}  // namespace

void check_collectives(Cluster& cluster) {
  const RankInfo& self = cluster.self();
  require(cluster.peers().index() == self.index && !self.cores.empty(), "the description of a rank");
  for (const auto* group : {&cluster.everyone(), &cluster.peers(), &cluster.host()}) check_group(*group);

  const auto host_peers =
      cluster.layout().select([&](const RankInfo& rank) { return rank.role == self.role && rank.host == self.host; });
  require(cluster.host_peers().size() == std::ssize(host_peers), "the size of the host's group");
  check_host_group(cluster.host_peers(), host_peers.front() == self.rank);
}

}  // namespace windlass::scenarios
