#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace windlass {

/// The host's fastest RDMA device whose link is up, as in "mlx5_0 (InfiniBand, 100 Gbit/s)". Empty if none.
std::string fast_fabric(const std::filesystem::path& classes = "/sys/class");

/// What this process's open TCP connections have received so far. It shows which way a transfer went, whatever the
/// library that made it.
std::int64_t bytes_received_by_tcp();

/// Why NCCL will use sockets in spite of `fabric`, and what to do about it. Empty if nothing says that it will: NCCL
/// has no call that tells.
std::string why_nccl_uses_sockets(const std::string& fabric);

}  // namespace windlass
