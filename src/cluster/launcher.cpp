#include "cluster/launcher.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <sstream>
#include <thread>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "cluster/mpi.hpp"

namespace windlass {
namespace {

/// One of the MPI library's text settings, wherever it came from: the command line, the environment or a file.
class Setting {
 public:
  explicit Setting(const char* name) {
    int index = 0;
    if (MPI_T_cvar_get_index(name, &index) != MPI_SUCCESS) return;
    if (MPI_T_cvar_handle_alloc(index, nullptr, &handle_, &capacity_) != MPI_SUCCESS) capacity_ = 0;
  }
  ~Setting() {
    if (capacity_ > 0) MPI_T_cvar_handle_free(&handle_);
  }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

  bool known_to_be_unset() const {
    std::string value(capacity_, '\0');
    return capacity_ > 0 && MPI_T_cvar_read(handle_, value.data()) == MPI_SUCCESS && value.front() == '\0';
  }

  /// A library that declines keeps its default, which works too.
  void suggest(const char* value) const { MPI_T_cvar_write(handle_, value); }

 private:
  MPI_T_cvar_handle handle_{};
  int capacity_ = 0;
};

bool open_mpi_on_one_host() {
  const auto size = environment_variable("OMPI_COMM_WORLD_SIZE");
  return !size.empty() && size == environment_variable("OMPI_COMM_WORLD_LOCAL_SIZE") &&
         environment_variable("OMPI_VERSION") >= "5";  // earlier versions name these components differently
}

/// Probing for fabrics that one host cannot use takes a second and prints errors.
void prefer_shared_memory() {
  const Setting pml("pml");
  const Setting btl("btl");
  const Setting osc("osc");
  const Setting mtl("mtl");
  if (!std::ranges::all_of(std::array{&pml, &btl, &osc, &mtl}, &Setting::known_to_be_unset)) return;
  pml.suggest("ob1");
  btl.suggest("self,sm");
  osc.suggest("sm,rdma");
}

/// A launcher that does not speak this library's protocol starts separate jobs of one rank, and each would train alone.
void require_one_job() {
  const bool by_srun = environment_variable("OMPI_COMM_WORLD_SIZE").empty() &&
                       environment_variable("PMI_SIZE").empty() && environment_variable("PMIX_RANK").empty();
  const int started = std::max(
      {count_in("OMPI_COMM_WORLD_SIZE"), count_in("PMI_SIZE"), by_srun ? count_in("SLURM_STEP_NUM_TASKS") : 0});
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size > 1 || started <= 1) return;
  MPI_Finalize();
  if (std::max({count_in("OMPI_COMM_WORLD_RANK"), count_in("PMI_RANK"), by_srun ? count_in("SLURM_PROCID") : 0}) > 0) {
    std::this_thread::sleep_for(std::chrono::seconds(2));  // lets the first speak before the launcher ends them all
    std::_Exit(2);
  }
  const std::string library = mpi_library();
  refuse(
      "the launcher started {} separate jobs of one rank, since it does not speak to {}: use that library's own "
      "mpirun, or srun --mpi={}",
      started, library.substr(0, library.find(',')), library.starts_with("Open MPI") ? "pmix" : "pmi2");
}

}  // namespace

int count_in(const char* name) {
  const auto text = environment_variable(name);
  int count = 0;
  std::from_chars(text.data(), text.data() + text.size(), count);
  return count;
}

std::string mpi_library() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check_mpi(MPI_Get_library_version(text.data(), &length), "MPI_Get_library_version");
  const std::string whole = text.data();
  std::istringstream words(whole.substr(0, whole.find('\n')));
  std::string line;
  for (std::string word; words >> word;) line += (line.empty() ? "" : " ") + word;
  return line;
}

bool started_by_launcher() {
  constexpr std::array kSigns{
      "OMPI_COMM_WORLD_SIZE", "PMIX_RANK",   "PMI_RANK",   "PMI_FD", "PMI_PORT", "MV2_COMM_WORLD_RANK", "PALS_RANKID",
      "SLURM_STEP_NUM_TASKS", "ALPS_APP_PE", "MPIRUN_RANK"};
  return std::ranges::any_of(kSigns, [](const char* name) { return !environment_variable(name).empty(); });
}

void start_mpi() {
  // Over TCP, a rank that sees its peer's socket close aborts inside Open MPI, and mpirun would blame that rank. The
  // delay lets mpirun find the one that died first.
  if (environment_variable("OMPI_COMM_WORLD_SIZE") != environment_variable("OMPI_COMM_WORLD_LOCAL_SIZE")) {
    setenv("OMPI_MCA_opal_abort_delay", "1", /*replace=*/0);
  }
  int level = 0;
  const bool tuning = open_mpi_on_one_host() && MPI_T_init_thread(MPI_THREAD_SERIALIZED, &level) == MPI_SUCCESS;
  if (tuning) prefer_shared_memory();
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level), "MPI_Init_thread");
  if (tuning) MPI_T_finalize();
  require_one_job();
  if (level < MPI_THREAD_SERIALIZED) throw std::runtime_error("this MPI library lacks MPI_THREAD_SERIALIZED");
  check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
}

}  // namespace windlass
