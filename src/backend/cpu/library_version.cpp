#include "backend/cpu/library_version.hpp"

#include <fmt/format.h>
#include <oneapi/dnnl/dnnl_common.h>

namespace windlass {

std::string onednn_version() {
  const dnnl_version_t& version = *dnnl_version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
}

}  // namespace windlass
