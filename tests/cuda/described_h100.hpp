#pragma once

// What lets the real cuDNN check graphs and rank engines on a host without a GPU.

#include <dlfcn.h>

#include <string_view>

namespace windlass::testing {

inline constexpr std::string_view kH100 =
    R"({"deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000,
  "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "warpSize": 32,
  "multiProcessorCount": 132, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048, "maxThreadsPerBlock": 1024,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
  "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "l2CacheSize": 52428800, "totalGlobalMem": 85029158912,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000})";

/// cuDNN offers the engines that are compiled at run time only where some driver library loads.
inline bool load_driver_or_stub() {
  return dlopen("libcuda.so.1", RTLD_NOW) != nullptr || dlopen(WINDLASS_DRIVER_STUB, RTLD_NOW) != nullptr;
}

}  // namespace windlass::testing
