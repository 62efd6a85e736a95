#include "data/hdf5_calls.hpp"

namespace windlass::hdf5 {

std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex mutex;
  std::unique_lock held(mutex);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // a setting of each thread
  return held;
}

std::string last_error() {
  std::string cause = "HDF5 gives no reason";
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  std::erase(cause, '\n');
  return cause;
}

Handle::~Handle() {
  if (id_ < 0) return;
  const auto held = lock();
  H5Idec_ref(id_);
}

Handle unlocked_access() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_file_locking(*access, /*use_file_locking=*/false, /*ignore_when_disabled=*/true);
  return access;
}

hid_t native_type(ElementType type) { return type == ElementType::u8 ? H5T_NATIVE_UINT8 : H5T_NATIVE_FLOAT; }

std::vector<hsize_t> extents(std::int64_t rows, const Shape& sample) {
  std::vector<hsize_t> all{static_cast<hsize_t>(rows)};
  all.insert(all.end(), sample.begin(), sample.end());
  return all;
}

Selection::Selection(hid_t dataset, std::span<const Range> box) : in_file(H5Dget_space(dataset)) {
  std::vector<hsize_t> start;
  std::vector<hsize_t> count;
  for (const Range range : box) {
    start.push_back(range.begin);
    count.push_back(range.size());
  }
  if (!box.empty() && H5Sselect_hyperslab(*in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr) < 0)
    return;
  in_memory = Handle(H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr));
}

}  // namespace windlass::hdf5
