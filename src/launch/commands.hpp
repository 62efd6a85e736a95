#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "launch/job_folder.hpp"
#include "launch/request.hpp"

namespace windlass::launch {

enum class Submission : std::uint8_t {
  plain,    // returns once Slurm has the job; a local one is followed to its end
  dry_run,  // prints the script
  wait,     // returns once every rank is up, and prints the cluster spec
};

/// Each returns the exit status.
int submit(Request request, Submission how);
int status(const JobFolder& job, bool as_json);

/// Asks for a checkpoint, and ends the job without one after `patience`.
int cancel(const JobFolder& job, std::chrono::seconds patience);

/// Runs inside the job whose folder is $WINDLASS_JOB, and restarts or requeues it until its run has finished.
int supervise(const JobShape& shape, bool local, const std::vector<std::string>& launcher);

}  // namespace windlass::launch
