#include "launch/job_folder.hpp"

#include <fcntl.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/fail.hpp"
#include "launch/job_state.hpp"
#include "launch/process.hpp"
#include "launch/script.hpp"
#include "launch/slurm.hpp"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass::launch {

NLOHMANN_JSON_SERIALIZE_ENUM(Phase, {{Phase::submitted, "submitted"},
                                     {Phase::running, "running"},
                                     {Phase::restarting, "restarting"},
                                     {Phase::interrupted, "interrupted"},
                                     {Phase::done, "done"},
                                     {Phase::failed, "failed"},
                                     {Phase::cancelled, "cancelled"}})

namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr auto kJobs = "jobs";
constexpr auto kRecord = "job.json";
constexpr std::size_t kMaxFileBytes = std::size_t{256} << 20U;
constexpr std::size_t kLogTailBytes = std::size_t{64} << 10U;

bool is_job(const fs::path& folder) {
  std::error_code absent;
  return fs::exists(folder / kRecord, absent);
}

bool is_meant(const JobFolder& job, const std::string& word) {
  const std::string name = job.path().filename();
  std::error_code absent;
  const auto out = job.record().shape.out;
  return word.empty() || word == name || word == name.substr(0, name.rfind('-')) || word == job.id() || word == out ||
         fs::equivalent(word, out, absent);
}

}  // namespace

JobFolder JobFolder::next(const std::string& name, bool create) {
  if (create) storage::make_folder(kJobs);
  for (int number = 1;; ++number) {
    const auto path = fs::path(kJobs) / fmt::format("{}-{}", name, number);
    if (create ? fs::create_directory(path) : !fs::exists(path)) return JobFolder(path);
  }
}

JobFolder JobFolder::find(const std::string& word) {
  if (!word.empty() && is_job(word)) return JobFolder(fs::path(storage::parent(word)) / storage::file_name(word));
  std::vector<JobFolder> jobs;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(kJobs, absent)) {
    if (is_job(entry) && is_meant(JobFolder(entry), word)) jobs.emplace_back(entry);
  }
  std::ranges::sort(jobs, std::greater(),
                    [&](const JobFolder& job) { return fs::last_write_time(job.script(), absent); });
  // A second job on a run that is in use fails at once, and must not hide the first.
  const auto alive =
      std::ranges::find_if(jobs, [](const JobFolder& job) { return !job.record().has_ended() && state_of(job).alive; });
  if (!jobs.empty()) return alive != jobs.end() ? *alive : jobs.front();
  if (word.empty()) refuse("there is no job under {}/ here; name a job's folder, or its id in Slurm", kJobs);
  if (word.find_first_not_of("0123456789") == std::string::npos && find_program("scontrol")) {
    if (const auto job = slurm::find(word); job && is_job(job->script.parent_path()))
      return JobFolder(job->script.parent_path());
  }
  refuse("{}: is not the folder, name or id of a job of `windlass submit`", storage::public_name(word));
}

fs::path JobFolder::rank_log(int rank) const { return path_ / fmt::format("rank-{}.log", rank); }

std::string JobFolder::read(const fs::path& file) const {
  // Opening the folder makes NFS look for files that other hosts have made.
  const storage::LocalFile folder(path_, O_RDONLY);
  try {
    return storage::read_file(file.native(), kMaxFileBytes);
  } catch (const InputError&) {
    if (fs::exists(file)) return storage::read_file(file.native(), kMaxFileBytes);
    return "";
  }
}

void JobFolder::write(const fs::path& file, std::string_view text) {
  storage::write_file(file.native(), text, storage::IfExists::replace);
}

JobRecord JobFolder::record() const {
  const auto text = read(path_ / kRecord);
  if (text.empty()) return {};
  try {
    const Json json = Json::parse(text);
    JobRecord record{.shape = {json.at("workers"), json.at("servers"), json.at("max_restarts"), json.at("out")},
                     .local_host = json.at("local_host"),
                     .phase = json.at("phase"),
                     .starts = json.at("starts"),
                     .fruitless_starts = json.at("fruitless_starts"),
                     .step_at_start = json.at("step_at_start")};
    if (json.contains("cause")) record.fault = {.cause = json.at("cause")};
    if (record.fault && json.contains("rank")) record.fault->rank = json.at("rank").get<int>();
    return record;
  } catch (const Json::exception& error) {
    refuse("{}: is damaged: {}", (path_ / kRecord).string(), error.what());
  }
}

void JobFolder::save(const JobRecord& record) const {
  const JobShape& shape = record.shape;
  Json json = {{"workers", shape.workers},
               {"servers", shape.servers},
               {"max_restarts", shape.max_restarts},
               {"out", shape.out.empty() || storage::is_remote(shape.out)
                           ? shape.out
                           : fs::absolute(storage::local_path(shape.out)).native()},
               {"local_host", record.local_host},
               {"phase", record.phase},
               {"starts", record.starts},
               {"fruitless_starts", record.fruitless_starts},
               {"step_at_start", record.step_at_start}};
  if (record.fault) json["cause"] = record.fault->cause;
  if (record.fault && record.fault->rank) json["rank"] = *record.fault->rank;
  write(path_ / kRecord, json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

void JobFolder::prepare_start() const {
  fs::remove(spec());
  fs::remove_all(path_ / "exits");
  fs::create_directory(path_ / "exits");
  write(path_ / "rank.sh", rank_script());
}

std::vector<RankExit> JobFolder::exits(int start) const {
  std::vector<std::pair<fs::file_time_type, RankExit>> timed;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(path_ / "exits", absent)) {
    std::istringstream name(entry.path().filename());  // START-RANK-STATUS
    int its_start = 0;
    RankExit exit;
    char dash = 0;
    if (name >> its_start >> dash >> exit.rank >> dash >> exit.status && its_start == start)
      timed.emplace_back(entry.last_write_time(absent), exit);
  }
  std::ranges::sort(timed, {}, [](const auto& item) { return std::pair(item.first, item.second.rank); });
  std::vector<RankExit> exits(timed.size());
  std::ranges::transform(timed, exits.begin(), [](const auto& item) { return item.second; });
  return exits;
}

std::string JobFolder::error_of(int rank, int start) const {
  constexpr std::string_view kError = "windlass: ";
  if (!fs::exists(rank_log(rank))) return "";
  const storage::LocalFile file(rank_log(rank), O_RDONLY);
  std::string tail(std::min(file.size(), kLogTailBytes), '\0');
  tail.resize(file.read_at(file.size() - tail.size(), tail.data(), tail.size()));
  std::istringstream lines(tail);
  std::string error;
  bool is_current = true;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("== start ")) {
      is_current = line.starts_with(fmt::format("== start {}:", start));
      error.clear();
    }
    if (line.starts_with(kError) && !line.starts_with("windlass: warning")) error = line.substr(kError.size());
  }
  return is_current ? error : "";
}

}  // namespace windlass::launch
