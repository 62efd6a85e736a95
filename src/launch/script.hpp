#pragma once

#include <string>
#include <string_view>

#include "launch/site.hpp"

namespace windlass::launch {

/// A rank's number under any launcher, for bash.
inline constexpr std::string_view kRankInShell =
    "${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${SLURM_PROCID:-0}}}}";

/// The #SBATCH lines that ask for a checked request's nodes and time.
std::string resource_header(const Request& request);

/// The batch script of a checked request, or for a local one the same without Slurm.
std::string job_script(const Request& request, const Site& site);

/// What starts each rank, with its log. It leaves the rank's exit status in the job's folder.
std::string rank_script();

/// Text that bash reads back as that one word.
std::string shell_word(std::string_view text);

}  // namespace windlass::launch
