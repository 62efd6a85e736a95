#include "launch/spec.hpp"

#include <cmath>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "base/json.hpp"
#include "cluster/launcher.hpp"
#include "launch/job_folder.hpp"

namespace windlass::launch {
namespace {

Json json_of(const RankInfo& rank, const Survey& survey) {
  return {{"rank", rank.rank},
          {"role", to_string(rank.role)},
          {"index", rank.index},
          {"host", rank.host},
          {"device", survey.ranks.at(rank.rank).device}};
}

/// A program may also run parts of its ranks as jobs of their own.
bool is_submitted_job(const JobLayout& layout) {
  return !environment_variable("WINDLASS_JOB").empty() && count_in("WINDLASS_RANKS") == std::ssize(layout.ranks);
}

}  // namespace

std::string survey_json(const JobLayout& layout, const Survey& survey) {
  Json json = {{"mpi_library", survey.library}, {"versions", survey.versions}, {"crowded", survey.crowded},
               {"settings", survey.settings},   {"warnings", survey.warnings}, {"links", Json::array()}};
  for (const HostLink& link : survey.links) {
    json["links"].push_back({{"from", layout.ranks[link.from].host},
                             {"to", layout.ranks[link.to].host},
                             {"transport", link.on_sockets ? "sockets" : "native"},
                             {"bytes_per_second", std::llround(link.bytes_per_second)},
                             {"latency_seconds", link.latency_seconds}});
  }
  for (const RankInfo& rank : layout.ranks) {
    Json& entry = json["ranks"].emplace_back(json_of(rank, survey));
    entry["cores"] = rank.cores;
    entry["threads"] = survey.ranks[rank.rank].threads;
    entry["processor"] = survey.ranks[rank.rank].processor;
    entry["fabric"] = survey.ranks[rank.rank].fabric;
  }
  return text_of(json, kIndented);
}

void take_submitted_roles(Cluster& cluster, int servers) {
  const bool submitted = is_submitted_job(cluster.layout());
  const int count = submitted ? count_in("WINDLASS_SERVERS") : 0;
  if (count > 0 && servers > 0 && count != servers) {
    refuse("the program wants {} servers, but was submitted with --servers {}", servers, count);
  }
  cluster.assign_roles(servers == 0 ? count : servers);
  if (!submitted) return;
  const Survey survey = survey_job(cluster, {});
  if (!survey.ranks.empty()) announce(cluster.layout(), survey);
}

void announce(const JobLayout& layout, const Survey& survey) {
  if (!is_submitted_job(layout)) return;
  const JobFolder job(environment_variable("WINDLASS_JOB"));
  Json spec = {{"job", job.path().string()}, {"id", job.id()}};
  for (const RankInfo& rank : layout.ranks) spec["ranks"].push_back(json_of(rank, survey));
  JobFolder::write(job.spec(), text_of(spec, kIndented));
}

}  // namespace windlass::launch
