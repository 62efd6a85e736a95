#pragma once

#include <string>

#include "cluster/survey.hpp"

/// What the ranks of a job tell `submit`, and learn from it.
namespace windlass::launch {

/// As a run's folder keeps it.
std::string survey_json(const JobLayout& layout, const Survey& survey);

/// Collective, for a library user's program. Assigns the roles with its count of servers, or with `submit`'s if it
/// names none, and announces them. Refuses two counts that differ.
void take_submitted_roles(Cluster& cluster, int servers);

/// On one rank. Tells `submit --wait` and `status` that every rank is up, if `submit` started them.
void announce(const JobLayout& layout, const Survey& survey);

}  // namespace windlass::launch
