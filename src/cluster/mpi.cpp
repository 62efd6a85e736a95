#include "cluster/mpi.hpp"

#include <array>

#include "base/fail.hpp"
#include "cluster/launcher.hpp"

namespace windlass {

void check_mpi(int code, const char* what) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw MpiError(fmt::format("{} failed: {}", what, text.data()));
}

int mpi_count(std::size_t count) {
  expect(std::in_range<int>(count), "a transfer is split to fit MPI's counts");
  return static_cast<int>(count);
}

Mpi::Mpi(Watchdog& watchdog, MPI_Comm callers) : watchdog_(watchdog) {
  if (callers == MPI_COMM_NULL) {
    call("MPI_Init_thread", [] {
      start_mpi();
      return MPI_SUCCESS;
    });
  } else {
    int level = 0;
    call("MPI_Query_thread", [&] { return MPI_Query_thread(&level); });
    allows_another_thread_ = level == MPI_THREAD_MULTIPLE;
    // Unlike MPI_Comm_dup, this does not run the callbacks of the caller's attributes.
    call("MPI_Comm_split", [&] { return MPI_Comm_split(callers, 0, 0, &world_); });
    call("MPI_Comm_set_errhandler", [&] { return MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN); });
  }
  call("MPI_Comm_rank", [&] { return MPI_Comm_rank(world_, &rank_); });
  call("MPI_Comm_size", [&] { return MPI_Comm_size(world_, &size_); });
}

Mpi::~Mpi() {
  if (is_guest()) {
    try_call("MPI_Comm_free", [&] { return MPI_Comm_free(&world_); });
  } else {
    try_call("MPI_Finalize", MPI_Finalize);
  }
}

bool Mpi::completed(MPI_Request& request) {
  int done = 0;
  call("MPI_Test", [&] { return MPI_Test(&request, &done, MPI_STATUS_IGNORE); });
  return done != 0;
}

Communicator Communicator::split(Mpi& mpi, int color) {
  Communicator result(mpi);
  mpi.call("MPI_Comm_split", [&] { return MPI_Comm_split(mpi.world(), color, 0, &result.handle_); });
  return result;
}

Communicator Communicator::of_host(Mpi& mpi) {
  Communicator result(mpi);
  mpi.call("MPI_Comm_split_type",
           [&] { return MPI_Comm_split_type(mpi.world(), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &result.handle_); });
  return result;
}

Communicator::~Communicator() {
  if (handle_ != MPI_COMM_NULL) mpi_->try_call("MPI_Comm_free", [&] { return MPI_Comm_free(&handle_); });
}

}  // namespace windlass
