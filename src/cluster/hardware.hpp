#pragma once

#include <string>

namespace windlass {

/// As in "AMD EPYC 7763 64-Core Processor". Where the kernel gives no name, the architecture.
std::string processor_name();

/// The same for all processes under one running kernel, whatever their host names.
std::string machine_id();

/// As in "Linux 6.1.0".
std::string system_version();

}  // namespace windlass
