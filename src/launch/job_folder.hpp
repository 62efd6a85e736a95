#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "launch/request.hpp"

namespace windlass::launch {

enum class Phase : std::uint8_t { submitted, running, restarting, interrupted, done, failed, cancelled };

struct Fault {
  std::optional<int> rank;
  std::string cause;
};

/// What `submit` knew of a job, and its supervisor has seen since.
struct JobRecord {
  JobShape shape;
  std::string local_host;  // empty under Slurm
  Phase phase = Phase::submitted;
  int starts = 0;
  int fruitless_starts = 0;         // the latest ones, in a row
  std::int64_t step_at_start = -1;  // of the newest checkpoint
  std::optional<Fault> fault;       // of the latest start that had one

  bool has_ended() const { return phase == Phase::done || phase == Phase::failed || phase == Phase::cancelled; }
};

struct RankExit {
  int rank = 0;
  int status = 0;  // as a shell gives it
};

/// jobs/NAME-N, through which `submit`, the supervisor, the ranks, `status` and `cancel` speak.
class JobFolder {
 public:
  explicit JobFolder(std::filesystem::path path) : path_(std::move(path)) {}

  /// The first free jobs/NAME-N, which is made if `create`.
  static JobFolder next(const std::string& name, bool create);

  /// By folder, name, Slurm's id or the run's folder; of several, and for an empty word, the newest under jobs/.
  static JobFolder find(const std::string& word);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path script() const { return path_ / "job.sh"; }
  std::filesystem::path log() const { return path_ / "job.log"; }
  std::filesystem::path rank_log(int rank) const;
  std::filesystem::path spec() const { return path_ / "spec.json"; }

  /// Empty if there is no such file.
  std::string read(const std::filesystem::path& file) const;
  static void write(const std::filesystem::path& file, std::string_view text);

  JobRecord record() const;
  void save(const JobRecord& record) const;

  /// Slurm's id, or the supervisor's process id.
  std::string id() const { return read(path_ / "id"); }
  void set_id(const std::string& id) const { write(path_ / "id", id); }

  void ask_to_cancel() const { write(path_ / "cancel", id()); }
  bool is_asked_to_cancel() const { return !id().empty() && read(path_ / "cancel") == id(); }

  /// Clears what an earlier start left, and provides the ranks' script.
  void prepare_start() const;

  /// The ranks that have ended since that start, the earliest first.
  std::vector<RankExit> exits(int start) const;

  /// The last error that a rank has printed since that start; empty if none.
  std::string error_of(int rank, int start) const;

 private:
  std::filesystem::path path_;
};

}  // namespace windlass::launch
