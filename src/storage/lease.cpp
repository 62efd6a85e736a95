#include "storage/lease.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <condition_variable>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <mutex>
#include <optional>
#include <sstream>
#include <vector>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "storage/storage.hpp"

namespace windlass::storage {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kPrefix = ".lease-";
constexpr std::size_t kMaxBytes = 4096;
constexpr std::chrono::milliseconds kLongDead = 10min;  // far more than hosts' clocks differ

std::string file_of(const std::string& folder, std::int64_t number) {
  return join(folder, fmt::format("{}{}", kPrefix, number));
}

/// Ascending.
std::vector<std::int64_t> numbers_in(const std::string& folder) {
  std::vector<std::int64_t> numbers;
  if (!is_folder(folder)) return numbers;
  for (const std::string& name : list(folder)) {
    std::int32_t number = 0;
    if (name.starts_with(kPrefix)) std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), number);
    if (number > 0) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::string first_line_of(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

/// Tells a process from a later one with its id. Empty once it has ended.
std::string start_time_of(std::int64_t process) {
  const std::string status = first_line_of(fmt::format("/proc/{}/stat", process));
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string state;
  std::string field;
  fields >> state;
  for (int index = 4; index <= 22; ++index) fields >> field;
  return state == "Z" ? "" : field;
}

/// What a lease's file says.
struct Holder {
  std::string host;
  std::string processes;  // the same for two holders only if each can see whether the other lives
  std::int64_t process = 0;
  std::string start_time;
  std::string cluster;
  std::string job;
  std::string restarts;
  std::int64_t renewed = 0;  // in milliseconds

  static Holder self() {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    std::error_code unknown;
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return {host.data(),
            fmt::format("{} {} {}", first_line_of("/proc/sys/kernel/random/boot_id"),
                        std::filesystem::read_symlink("/proc/self/ns/pid", unknown).string(), getuid()),
            getpid(),
            start_time_of(getpid()),
            environment_variable("SLURM_CLUSTER_NAME"),
            environment_variable("SLURM_JOB_ID"),
            environment_variable("SLURM_RESTART_COUNT"),
            std::chrono::duration_cast<std::chrono::milliseconds>(now).count()};
  }

  /// A file that is damaged names nobody, and was renewed long ago.
  static Holder of(const std::string& text) {
    Holder holder;
    std::istringstream(text) >> std::quoted(holder.host) >> std::quoted(holder.processes) >> holder.process >>
        std::quoted(holder.start_time) >> std::quoted(holder.cluster) >> std::quoted(holder.job) >>
        std::quoted(holder.restarts) >> holder.renewed;
    return holder;
  }

  std::string text() const {
    std::ostringstream out;
    out << std::quoted(host) << ' ' << std::quoted(processes) << ' ' << process << ' ' << std::quoted(start_time) << ' '
        << std::quoted(cluster) << ' ' << std::quoted(job) << ' ' << std::quoted(restarts) << ' ' << renewed << '\n';
    return out.str();
  }
};

/// The newest lease's text; nothing if it has been released.
std::optional<std::string> read_lease(const std::string& folder) {
  const auto numbers = numbers_in(folder);
  if (numbers.empty()) return std::nullopt;
  try {
    return read_file(file_of(folder, numbers.back()), kMaxBytes);
  } catch (const InputError&) {
    if (exists(file_of(folder, numbers.back()))) throw;
    return std::nullopt;
  }
}

/// Returns once the folder's holder, if any, is known to be gone.
void outwait_holder(const std::string& folder, const LeaseTimes& times) {
  const auto text = read_lease(folder);
  if (!text) return;
  const Holder holder = Holder::of(*text);
  const Holder self = Holder::self();
  const bool visible = holder.host == self.host && holder.processes == self.processes;
  const bool same_job = !self.job.empty() && holder.job == self.job && holder.cluster == self.cluster;
  if (same_job && holder.restarts != self.restarts) return;
  if (!visible && holder.renewed < self.renewed - kLongDead.count()) return;

  // The ranks of a job that was just killed may take a moment to go.
  const auto end =
      std::chrono::steady_clock::now() + (visible ? times.renewal : (same_job ? times.in_same_job : times.expiry));
  for (;; std::this_thread::sleep_for(times.renewal / (visible ? 40 : 4))) {
    if (visible && start_time_of(holder.process) != holder.start_time) return;
    const auto latest = read_lease(folder);
    const bool late = std::chrono::steady_clock::now() > end;
    if (!latest || (late && !visible && latest == text)) return;
    if (late || (!visible && latest != text)) {
      refuse("{} is in use by process {} on {}{}: wait for that job to end, or choose another --out",
             public_name(folder), holder.process, holder.host,
             holder.job.empty() ? "" : ", of Slurm job " + holder.job);
    }
  }
}

}  // namespace

Lease::Lease(std::string folder, LeaseTimes times) : folder_(std::move(folder)), times_(times) {
  const auto earlier = numbers_in(folder_);
  outwait_holder(folder_, times_);
  if (!earlier.empty()) number_ = earlier.back() + 1;

  const auto refuse_taken = [&] { refuse("{} is in use by a job that has just started", public_name(folder_)); };
  try {
    write_file(file_of(folder_, number_), Holder::self().text());
  } catch (const InputError&) {
    if (exists(file_of(folder_, number_))) refuse_taken();
    throw;
  }
  const auto is_newcomer = [&](std::int64_t other) {
    return other != number_ && std::ranges::count(earlier, other) == 0;
  };
  if (std::ranges::any_of(numbers_in(folder_), is_newcomer)) {
    remove(file_of(folder_, number_));
    refuse_taken();
  }
  for (const std::int64_t number : earlier) remove(file_of(folder_, number));
  renewer_ = std::jthread([this](const std::stop_token& stop) { keep_renewing(stop); });
}

Lease::~Lease() {
  renewer_ = {};
  try {
    if (is_held()) remove(file_of(folder_, number_));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it expires
  }
}

// A store's listings may lag, so the file's own presence is asked for by name.
bool Lease::is_held() const {
  const auto numbers = numbers_in(folder_);
  if ((!numbers.empty() && numbers.back() > number_) || !exists(file_of(folder_, number_))) lost_ = true;
  return !lost_;
}

void Lease::confirm() const {
  is_held();
  require_held();
}

void Lease::require_held() const {
  if (lost_) throw std::runtime_error(fmt::format("{}: another job has taken this folder over", public_name(folder_)));
}

void Lease::keep_renewing(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  while (!never.wait_for(lock, stop, times_.renewal, [&] { return stop.stop_requested() || lost_; })) {
    try {
      if (is_held()) write_file(file_of(folder_, number_), Holder::self().text(), IfExists::replace);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next try may succeed
    }
  }
}

}  // namespace windlass::storage
