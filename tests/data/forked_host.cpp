#include "forked_host.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/fail.hpp"
#include "base/portable.hpp"

namespace windlass::testing {
namespace {

constexpr std::size_t kPageBytes = 4096;

struct Result {
  std::size_t size;
  std::array<std::int64_t, 1U << 20U> numbers;
};

struct Shared {
  pthread_barrier_t barrier;
  std::size_t wanted_bytes;
  std::array<char, 1024> error;
  std::array<Result, 8> results;
  alignas(kPageBytes) std::array<std::byte, 1U << 27U> arena;
};

class ForkedHostGroup final : public HostGroup {
 public:
  ForkedHostGroup(Shared& shared, WorkerPlace place) : shared_(&shared), place_(place) {}

  int size() const override { return place_.count; }

  std::span<std::byte> allocate_shared(std::size_t bytes) override {
    once([&] { shared_->wanted_bytes = bytes; });
    const auto start = std::exchange(used_, used_ + round_up(shared_->wanted_bytes, kPageBytes));
    expect(used_ <= shared_->arena.size(), "the test's arena is full");
    return std::span(shared_->arena).subspan(start, shared_->wanted_bytes);
  }

  void once(const std::function<void()>& work) override {
    pthread_barrier_wait(&shared_->barrier);
    if (place_.index == 0) {
      shared_->error.fill(0);
      try {
        work();
      } catch (const InputError& error) {
        std::string_view(error.what()).copy(shared_->error.data(), shared_->error.size() - 1);
      }
    }
    pthread_barrier_wait(&shared_->barrier);
    if (shared_->error[0] != 0) throw InputError(shared_->error.data());
  }

 private:
  Shared* shared_;
  WorkerPlace place_;
  std::size_t used_ = 0;
};

}  // namespace

std::vector<std::vector<std::int64_t>> on_forked_host(
    int members, const std::function<std::vector<std::int64_t>(HostGroup&, WorkerPlace)>& work) {
  void* memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  expect(memory != MAP_FAILED, "no shared memory");
  const auto unmap = [](Shared* it) { munmap(it, sizeof(Shared)); };
  const std::unique_ptr<Shared, decltype(unmap)> shared(static_cast<Shared*>(memory));
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&shared->barrier, &attributes, members);

  std::vector<pid_t> children;
  for (int index = 0; index < members; ++index) {
    children.push_back(fork());
    expect(children.back() >= 0, "cannot fork");
    if (children.back() > 0) continue;
    alarm(120);
    try {
      ForkedHostGroup host(*shared, {index, members});
      const auto numbers = work(host, {index, members});
      auto& result = shared->results.at(index);
      expect(numbers.size() <= result.numbers.size(), "the result is too long");
      std::ranges::copy(numbers, result.numbers.begin());
      result.size = numbers.size();
      _exit(0);
    } catch (const std::exception& error) {
      fmt::print(stderr, "member {}: {}\n", index, error.what());
      _exit(1);
    }
  }

  std::vector<std::vector<std::int64_t>> results;
  for (int index = 0; index < members; ++index) {
    int status = -1;
    waitpid(children[index], &status, 0);
    const auto& result = shared->results.at(index);
    if (status == 0) results.emplace_back(result.numbers.begin(), result.numbers.begin() + result.size);
  }
  if (results.size() != children.size()) throw std::runtime_error("a member of the host failed");
  return results;
}

}  // namespace windlass::testing
