#pragma once

#include "cluster/group.hpp"

namespace windlass {

/// Collective over all of a job's ranks on a host. Open MPI keeps a file in /dev/shm for each rank's messages, which
/// stays behind if the launcher is killed too. Once every rank has them all mapped, their names can go.
void unlink_transport_files(const Group& host);

}  // namespace windlass
