#include <omp.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <thread>

#include "toy_model.hpp"
#include "windlass/iterative_reduce.hpp"
#include "windlass/text.hpp"

namespace {

std::atomic<int> communicators = 0;
std::atomic<int> windows = 0;
std::atomic<int> calls_from_other_threads = 0;
const std::thread::id kMainThread = std::this_thread::get_id();

int counted(int code, const MPI_Comm* made) {
  if (*made != MPI_COMM_NULL) ++communicators;
  return code;
}

void note_thread() {
  if (std::this_thread::get_id() != kMainThread) ++calls_from_other_threads;
}

}  // namespace

// MPI's profiling interface shows what Windlass does with it.
// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {
int MPI_Comm_split(MPI_Comm from, int color, int key, MPI_Comm* made) {
  return counted(PMPI_Comm_split(from, color, key, made), made);
}
int MPI_Comm_split_type(MPI_Comm from, int type, int key, MPI_Info info, MPI_Comm* made) {
  return counted(PMPI_Comm_split_type(from, type, key, info, made), made);
}
int MPI_Comm_free(MPI_Comm* communicator) { return --communicators, PMPI_Comm_free(communicator); }
int MPI_Win_allocate(MPI_Aint size, int unit, MPI_Info info, MPI_Comm over, void* start, MPI_Win* made) {
  return ++windows, PMPI_Win_allocate(size, unit, info, over, start, made);
}
int MPI_Win_allocate_shared(MPI_Aint size, int unit, MPI_Info info, MPI_Comm over, void* start, MPI_Win* made) {
  return ++windows, PMPI_Win_allocate_shared(size, unit, info, over, start, made);
}
int MPI_Win_free(MPI_Win* window) { return --windows, PMPI_Win_free(window); }
int MPI_Improbe(int from, int tag, MPI_Comm over, int* found, MPI_Message* message, MPI_Status* status) {
  return note_thread(), PMPI_Improbe(from, tag, over, found, message, status);
}
int MPI_Iprobe(int from, int tag, MPI_Comm over, int* found, MPI_Status* status) {
  return note_thread(), PMPI_Iprobe(from, tag, over, found, status);
}
int MPI_Test(MPI_Request* request, int* done, MPI_Status* status) {
  return note_thread(), PMPI_Test(request, done, status);
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

namespace scenarios {
namespace {

using windlass::Job;

void callers_handler(int) {}

auto handler_of(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action.sa_handler;
}

bool errors_are_fatal(MPI_Comm communicator) {
  MPI_Errhandler handler{};
  MPI_Comm_get_errhandler(communicator, &handler);
  const bool fatal = handler == MPI_ERRORS_ARE_FATAL;
  MPI_Errhandler_free(&handler);
  return fatal;
}

void check_lines(const Job& job, const std::string& file) {
  constexpr int kLines = 100;
  if (job.is_first_worker()) {
    std::ofstream text(file);
    for (int line = 0; line < kLines; ++line) text << line << " 1:" << std::string(line % 13, '0') << "1\n";
  }
  job.barrier();
  std::vector<double> visits(kLines);
  windlass::for_each_line(job, {file}, [&](std::string_view line) { ++visits.at(std::stoi(std::string(line))); });
  const auto own = std::reduce(visits.begin(), visits.end());
  for (const float label : windlass::read_own_rows(job, {file}).labels) visits.at(static_cast<int>(label)) += 10;
  job.sum(visits);
  require(std::ranges::count(visits, 11) == kLines && own > 0.8 * kLines / job.workers(),
          "each line goes to one worker");
  const windlass::TextRows rows(job, {file});
  require(rows.size() == kLines && rows.read(std::vector<std::int64_t>{99, 3}).labels == std::vector<float>{99, 3},
          "rows have numbers");
}

void check_iterative_reduce(Job& job) {
  const auto spell = [&](const std::string& so_far) { return std::string(job.index() * so_far.size(), 'a') + "b"; };
  const auto join = [](const std::vector<std::string>& updates, const std::string&) {
    return std::accumulate(updates.begin(), updates.end(), std::string());
  };
  const std::string start = job.is_first_worker() ? "." : "ignored";
  require(iterative_reduce(job, start, 2, spell, join) == (job.workers() == 1 ? "b" : "baaab"),
          "updates come in order");
  require(iterative_reduce(job, start, 0, spell, join) == ".", "all start from the first worker's");
  const auto count = [](int) { return 1; };
  const auto add = [](const std::vector<int>& ones, int sum) { return std::reduce(ones.begin(), ones.end(), sum); };
  require(iterative_reduce(job, 0, 100, count, add, [](int now, int) { return now >= 6; }) == 6, "it ends when done");
}

void use_everything(Job& job, MPI_Comm callers, const std::string& folder) {
  int rank = 0;
  MPI_Comm_rank(callers, &rank);
  require(job.rank() == rank && job.servers() + job.workers() == 2, "the job is the communicator's ranks");
  MPI_Allreduce(MPI_IN_PLACE, &rank, 1, MPI_INT, MPI_SUM, callers);
  require(rank == 1, "the program can use its communicator");

  const std::pair<int, int> before{communicators, windows};
  const auto result = train(job, toy::model(), {.out = folder, .iters = 3, .batch = 4, .quiet = true});
  require(before == std::pair<int, int>{communicators, windows}, "a training frees what it made");
  if (!job.is_worker()) return;
  require(result.embeddings.at(0).stored_rows() > 0, "the result outlives the training");
  check_iterative_reduce(job);
  check_lines(job, folder + "/lines.txt");
}

}  // namespace

// Two jobs run side by side, each on two ranks in the opposite of the world's order.
void check_as_guest(const std::string& folder) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  std::signal(SIGTERM, callers_handler);
  omp_set_num_threads(3);
  std::array<MPI_Request, 2> for_any_message{};
  MPI_Irecv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &for_any_message.front());
  MPI_Irecv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &for_any_message.back());

  for (const int servers : {0, 1}) {
    const std::string out = folder + "/" + std::to_string(rank % 2) + "-" + std::to_string(servers);
    require(windlass::run(half, {.servers = servers}, [&](Job& job) { use_everything(job, half, out); }) == 0,
            "the job succeeds");
    require(windlass::run(half, {}, [](Job&) { throw windlass::InputError("on purpose"); }) == 2, "a failure returns");
  }
  require(communicators == 1 && windows == 0, "all is freed");
  require(errors_are_fatal(half) && errors_are_fatal(MPI_COMM_WORLD), "error handlers stay");
  require(handler_of(SIGTERM) == callers_handler && handler_of(SIGUSR1) == SIG_DFL, "signal handlers stay");
  require(omp_get_max_threads() == 3, "OpenMP's thread count stays");
  int level = 0;
  MPI_Query_thread(&level);
  require((calls_from_other_threads > 0) == (level == MPI_THREAD_MULTIPLE),
          "a helper thread calls MPI only where it may");
  for (MPI_Request& request : for_any_message) {
    int arrived = 0;
    MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
    require(arrived == 0, "no message of the job reaches the caller");
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Comm_free(&half);
}

}  // namespace scenarios
