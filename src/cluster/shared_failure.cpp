#include "cluster/shared_failure.hpp"

#include <algorithm>
#include <vector>

namespace windlass {

std::optional<Failure> shared_failure_of(const Group& group, const std::function<void()>& work) {
  constexpr std::string_view kWhat = "word of whether all is well";
  auto failure = failure_of(work);
  std::vector<float> statuses(group.size());
  statuses[group.index()] = failure ? static_cast<float>(failure->status) : 0;
  group.sum(statuses, kWhat);
  const auto first = std::ranges::find_if(statuses, [](float status) { return status != 0; });
  if (first == statuses.end()) return std::nullopt;
  std::string message = failure ? failure->message : "";
  group.broadcast_resizing(message, static_cast<int>(first - statuses.begin()), kWhat);
  return Failure{.status = static_cast<int>(*first), .message = std::move(message)};
}

void fail_together(const Group& group, const std::function<void()>& work) {
  if (const auto failure = shared_failure_of(group, work)) failure->raise();
}

}  // namespace windlass
