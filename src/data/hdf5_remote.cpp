#include "data/hdf5_remote.hpp"

#include <H5FDdevelop.h>

#include <algorithm>
#include <exception>
#include <limits>
#include <span>
#include <vector>

#include "base/range.hpp"
#include "storage/staging.hpp"

namespace windlass::hdf5 {
namespace {

constexpr std::int64_t kReadAheadBytes = 32 << 10;  // HDF5 asks for its headers a few bytes at a time

struct OpenFile : H5FD_t {
  storage::RemoteFile remote;
  haddr_t end_of_addresses = 0;
  Range held;
  std::vector<char> bytes;

  void read(Range wanted, char* into) {
    std::fill_n(into, wanted.size(), 0);  // as HDF5 expects past the end
    wanted = overlap(wanted, {0, remote.size});
    if (wanted.empty()) return;
    if (overlap(wanted, held) != wanted) {
      const auto ahead =
          overlap({wanted.begin, std::max(wanted.end, wanted.begin + kReadAheadBytes)}, {0, remote.size});
      held = {};
      bytes.resize(ahead.size());
      remote.read(ahead.begin, bytes);
      held = ahead;
    }
    std::copy_n(bytes.begin() + (wanted.begin - held.begin), wanted.size(), into);
  }
};

/// Turns an exception, which must not unwind through HDF5, into one of its errors.
template <typename Work>
herr_t guarded(const Work& work) {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    H5Epush2(H5E_DEFAULT, __FILE__, "read", __LINE__, H5E_ERR_CLS, H5E_VFL, H5E_READERROR, "%s", error.what());
    return -1;
  }
}

H5FD_class_t driver() {
  H5FD_class_t type{};
  type.version = H5FD_CLASS_VERSION;
  type.value = H5_VFD_RESERVED;  // the first number that is free for private use
  type.name = "windlass";
  type.maxaddr = std::numeric_limits<std::int64_t>::max() / 2;
  type.fc_degree = H5F_CLOSE_WEAK;
  type.open = [](const char* location, unsigned, hid_t, haddr_t) {
    H5FD_t* file = nullptr;
    guarded([&] { file = new OpenFile{{}, storage::open_remote(location)}; });
    return file;
  };
  type.close = [](H5FD_t* file) { return guarded([&] { delete static_cast<OpenFile*>(file); }); };
  type.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return static_cast<const OpenFile*>(file)->end_of_addresses; };
  type.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) {
    static_cast<OpenFile*>(file)->end_of_addresses = end;
    return 0;
  };
  type.get_eof = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t {
    return static_cast<const OpenFile*>(file)->remote.size;
  };
  type.read = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t start, std::size_t count, void* into) {
    const Range wanted{static_cast<std::int64_t>(start), static_cast<std::int64_t>(start + count)};
    return guarded([&] { static_cast<OpenFile*>(file)->read(wanted, static_cast<char*>(into)); });
  };
  type.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, std::size_t, const void*) { return -1; };
  return type;
}

}  // namespace

herr_t read_in_ranges(hid_t access) {
  static const H5FD_class_t kType = driver();
  static const hid_t kDriver = H5FDregister(&kType);
  return H5Pset_driver(access, kDriver, nullptr);
}

}  // namespace windlass::hdf5
