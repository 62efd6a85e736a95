#include <nccl.h>

#include <bit>
#include <chrono>
#include <future>
#include <thread>

#include "backend/cuda/module/runtime.hpp"

namespace windlass::cuda {
namespace {

void check_nccl(ncclResult_t status, const char* doing) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  throw std::runtime_error(std::string("NCCL, ") + doing + ": " + ncclGetErrorString(status) + ". " +
                           ncclGetLastError(nullptr));
}

/// Aborting stops the communicator's kernels at once, but its cleaning up may wait for peers that are gone.
void abort_without_hanging(ncclComm_t communicator) {
  int ordinal = 0;
  cudaGetDevice(&ordinal);
  std::packaged_task<void()> task([=] {
    cudaSetDevice(ordinal);
    ncclCommAbort(communicator);
  });
  const std::future<void> ended = task.get_future();
  std::thread(std::move(task)).detach();
  ended.wait_for(std::chrono::seconds(10));
}

/// Non-blocking, so that every wait can have a deadline and aborting is safe.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const Id& id, int index, int size, cudaStream_t stream) : stream_(stream) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    check_nccl(ncclCommInitRankConfig(communicator_.out(), size, std::bit_cast<ncclUniqueId>(id), index, &config),
               "joining the workers");
  }

  bool ready() override {
    ncclResult_t state = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(communicator_.get(), &state), "reading its state");
    check_nccl(state, "communicating with the other workers");
    return state == ncclSuccess;
  }

  void sum(float* values, std::int64_t count) override {
    check_nccl(ncclAllReduce(values, values, count, ncclFloat32, ncclSum, communicator_.get(), stream_),
               "summing gradients");
  }

 private:
  cudaStream_t stream_;
  Owned<ncclComm_t, abort_without_hanging> communicator_;
};

}  // namespace

Communicator::Id make_nccl_id() {
  ncclUniqueId id{};
  check_nccl(ncclGetUniqueId(&id), "opening a meeting point");
  return std::bit_cast<Communicator::Id>(id);
}

std::unique_ptr<Communicator> join_nccl(const Communicator::Id& id, int index, int size, cudaStream_t stream) {
  return std::make_unique<NcclCommunicator>(id, index, size, stream);
}

}  // namespace windlass::cuda
