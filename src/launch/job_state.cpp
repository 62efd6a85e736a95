#include "launch/job_state.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <fstream>
#include <sstream>

#include "launch/slurm.hpp"

namespace windlass::launch {
namespace {

std::string about_process(const std::string& id, std::string_view file) {
  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/{}/{}", id, file)).rdbuf();
  return text.str();
}

/// The number may have gone to another process since. One that is just starting a program has no command line.
bool runs_locally(const JobFolder& job) {
  const auto command = about_process(job.id(), "cmdline");
  if (!command.empty())
    return command.find((std::filesystem::canonical(job.path()).filename() / "").native()) != std::string::npos;
  const auto status = about_process(job.id(), "status");
  return status.find("\nVmSize:") != std::string::npos;  // which zombies and the kernel's threads lack
}

}  // namespace

std::string this_host() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

std::string to_string(const Fault& fault) {
  return !fault.rank || fault.cause.starts_with("rank ") ? fault.cause
                                                         : fmt::format("rank {}: {}", *fault.rank, fault.cause);
}

JobState state_of(const JobFolder& job) {
  const JobRecord earlier = job.record();
  const bool local = !earlier.local_host.empty();
  const bool is_elsewhere = local && earlier.local_host != this_host();
  const auto in_slurm = local || earlier.has_ended() || job.id().empty() ? std::nullopt : slurm::find(job.id());
  const bool alive = local ? is_elsewhere || runs_locally(job) : in_slurm && !in_slurm->has_ended();

  // A job writes its record before it ends, so the record is read after the sign of life.
  JobState state{.record = job.record()};
  const auto say = [&](std::string word, std::string detail = "") {
    state.word = std::move(word);
    state.detail = std::move(detail);
    return state;
  };
  const Phase phase = state.record.phase;
  if (state.record.has_ended())
    return say(phase == Phase::done ? "done" : phase == Phase::failed ? "failed" : "cancelled");
  state.alive = alive;
  if (alive && local) return say("running", is_elsewhere ? "when last heard of, on " + earlier.local_host : "");
  if (alive && in_slurm->is_waiting()) return say("queued", in_slurm->reason == "None" ? "" : in_slurm->reason);
  if (alive) return say(in_slurm->state == "COMPLETING" ? "stopping" : "running");
  if (job.is_asked_to_cancel() || (in_slurm && in_slurm->state == "CANCELLED")) return say("cancelled");
  if (phase == Phase::interrupted) return say("stopped", "Slurm ended the job before its run had finished");
  if (!state.record.fault || phase != Phase::restarting) {
    state.record.fault = {.cause =
                              fmt::format("the job ended before its run had finished{}; see {}",
                                          in_slurm ? " (" + in_slurm->state + " in Slurm)" : "", job.log().string())};
  }
  return say("failed");
}

}  // namespace windlass::launch
