#pragma once

#include <hdf5.h>

#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/range.hpp"
#include "base/shape.hpp"

namespace windlass::hdf5 {

/// Hold this around every use of HDF5, which many sites build without thread safety. It may be nested.
/// It also stops HDF5 from printing errors.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock();

/// Why this thread's last call failed.
std::string last_error();

/// Owns a file, dataset, dataspace, type or property list. A negative id stands for none.
class Handle {
 public:
  explicit Handle(hid_t id = H5I_INVALID_HID) : id_(id) {}
  ~Handle();
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }

  hid_t operator*() const { return id_; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_;
};

/// File access properties without locking, which many parallel file systems lack.
Handle unlocked_access();

hid_t native_type(ElementType type);

/// [rows, sample...]
std::vector<hsize_t> extents(std::int64_t rows, const Shape& sample);

/// The two dataspaces that H5Dread and H5Dwrite need to move a range along each axis. If making them fails, so does
/// that call.
struct Selection {
  Selection(hid_t dataset, std::span<const Range> box);

  Handle in_memory;
  Handle in_file;
};

}  // namespace windlass::hdf5
