#pragma once

#include <memory>

#include "cluster/cluster.hpp"
#include "cluster/survey.hpp"
#include "train/device_choice.hpp"
#include "train/options.hpp"
#include "train/progress.hpp"

namespace windlass {

/// What one rank computes with, and how it speaks.
struct Machine {
  int threads = 1;
  DeviceChoice device;                 // empty on a server
  std::unique_ptr<Progress> progress;  // silent on all but the first worker
  Survey survey;                       // empty likewise
};

/// Collective. Gives the ranks their roles, and the workers their back ends.
Machine set_up_machine(Cluster& cluster, const MachineOptions& options, int servers);

/// Says where the job runs, to `windlass submit` too.
void introduce(const Machine& machine, const Cluster& cluster);

inline bool is_first_worker(const Cluster& cluster) {
  return cluster.self().role == Role::worker && cluster.self().index == 0;
}

}  // namespace windlass
