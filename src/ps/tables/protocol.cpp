#include "ps/tables/protocol.hpp"

#include <unordered_map>

#include "base/fail.hpp"
#include "base/random.hpp"

namespace windlass {
namespace {

/// Filled before `main`, and only read from then on.
template <typename Function>
std::unordered_map<std::uint64_t, Function>& roll() {
  static std::unordered_map<std::uint64_t, Function> functions;
  return functions;
}

// Lambdas of two source files may share a name. They are enrolled in the same order in every process.
template <typename Function>
std::uint64_t add_to_roll(const char* name, Function function) {
  auto number = RandomKey{}.fork(name).bits;
  while (!roll<Function>().emplace(number, function).second) ++number;
  return number;
}

template <typename Function>
Function look_up(std::uint64_t number) {
  const auto found = roll<Function>().find(number);
  if (found == roll<Function>().end()) refuse("a worker's function is unknown here: all ranks must run one program");
  return found->second;
}

}  // namespace

std::uint64_t detail::enrol(const char* name, Kernel kernel) { return add_to_roll(name, kernel); }

std::uint64_t enrol(const char* name, ShardTask task) { return add_to_roll(name, task); }

detail::Kernel kernel_numbered(std::uint64_t number) { return look_up<detail::Kernel>(number); }

ShardTask task_numbered(std::uint64_t number) { return look_up<ShardTask>(number); }

}  // namespace windlass
