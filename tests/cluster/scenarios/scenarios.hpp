#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "cluster/cluster.hpp"

namespace windlass::scenarios {

inline void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("check failed: " + what);
}

inline std::uint64_t hash_of(std::span<const float> values) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

/// Each checks itself on every rank, and prints a line from one.
void check_collectives(Cluster& cluster);
void check_training(Cluster& cluster);
void check_large_values_as_bf16(Cluster& cluster);
void check_over_two_gibibytes(Cluster& cluster);
void check_modes(Cluster& cluster);

/// Goes wrong in the way named, on the last rank unless the name says otherwise.
void commit_fault(Cluster& cluster, const std::string& fault);

}  // namespace windlass::scenarios
