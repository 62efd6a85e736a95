#pragma once

#include <map>
#include <string>
#include <vector>

#include "cluster/cluster.hpp"

namespace windlass {

/// What one rank computes with.
struct RankSetup {
  std::string device = "cpu";
  int threads = 1;
  bool uses_nccl = false;

  // The survey fills these in.
  std::string processor;
  std::string fabric;  // its host's, if it has a fast one
};

/// A transfer between the first ranks of two hosts.
struct HostLink {
  int from = 0;
  int to = 0;
  double bytes_per_second = 0;
  double latency_seconds = 0;  // one way
  bool on_sockets = false;
};

/// How a job is connected and bound, and what about that will silently slow it down.
struct Survey {
  std::string library;
  std::map<std::string, std::string> versions;  // of the system, and whatever the caller adds
  std::map<std::string, std::string> settings;  // the variables that choose transports
  std::vector<RankSetup> ranks;
  std::vector<HostLink> links;        // every host is in at least one
  bool crowded = false;               // some machine has fewer cores than threads
  std::vector<std::string> warnings;  // each names its fix

  /// One line for people. Empty on one host.
  std::string network() const;
};

/// Collective over all ranks, after roles are assigned. Only the first worker gets a result. Between hosts it takes
/// about a tenth of a second.
Survey survey_job(const Cluster& cluster, const RankSetup& own);

}  // namespace windlass
