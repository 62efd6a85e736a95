#pragma once

#include <string>

#include "launch/job_folder.hpp"

namespace windlass::launch {

/// A job's own record, held against what Slurm or the system knows.
struct JobState {
  JobRecord record;
  std::string word;    // queued, running, stopping, done, failed, cancelled or stopped
  std::string detail;  // such as why it waits
  bool alive = false;
};

JobState state_of(const JobFolder& job);

/// "rank 2: CAUSE", or only the cause.
std::string to_string(const Fault& fault);

std::string this_host();

}  // namespace windlass::launch
