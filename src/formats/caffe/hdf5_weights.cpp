// Caffe's HDF5 snapshots: blob i of a layer is the dataset /data/LAYER/i.

#include <array>
#include <charconv>
#include <memory>

#include "base/fail.hpp"
#include "data/hdf5_calls.hpp"
#include "formats/caffe/stored_weights.hpp"
#include "storage/storage.hpp"

namespace windlass::caffe {
namespace {

using hdf5::Handle;

template <typename Result>
Result check(Result result, const std::string& path) {
  if (result < 0) refuse("{}: cannot read these HDF5 weights: {}", path, hdf5::last_error());
  return result;
}

StoredBlob blob_of(const std::shared_ptr<const Handle>& dataset, const std::string& path) {
  const Handle space(check(H5Dget_space(**dataset), path));
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  const int rank = check(H5Sget_simple_extent_dims(*space, extents.data(), nullptr), path);
  return {.shape = {extents.begin(), extents.begin() + rank},
          .count = H5Sget_simple_extent_npoints(*space),
          .read = [=](std::span<float> values) {
            const auto held = hdf5::lock();
            check(H5Dread(**dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), path);
          }};
}

}  // namespace

std::optional<std::vector<StoredLayer>> read_hdf5_weights(const std::string& path) {
  if (!storage::exists(path)) return std::nullopt;
  const std::string local = storage::fetch(path);
  const auto held = hdf5::lock();
  const Handle access = hdf5::unlocked_access();
  if (H5Fis_accessible(local.c_str(), *access) <= 0) return std::nullopt;
  const Handle file(check(H5Fopen(local.c_str(), H5F_ACC_RDONLY, *access), path));
  const Handle data(H5Gopen2(*file, "data", H5P_DEFAULT));
  if (*data < 0) refuse("{}: this HDF5 file has no group /data, so it holds no weights", path);

  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const H5L_info_t* link, void* all) -> herr_t {
    if (link->type == H5L_TYPE_HARD) static_cast<std::vector<std::string>*>(all)->emplace_back(name);
    return 0;
  };
  check(H5Lvisit(*data, H5_INDEX_NAME, H5_ITER_INC, collect, &names), path);

  std::map<std::string, std::map<std::size_t, StoredBlob>> blobs;
  for (const std::string& name : names) {
    const auto slash = name.rfind('/');
    const char* end = name.data() + name.size();
    std::size_t index = 0;
    if (slash == std::string::npos || std::from_chars(&name[slash + 1], end, index).ptr != end) continue;
    const auto dataset = std::make_shared<const Handle>(H5Dopen2(*data, name.c_str(), H5P_DEFAULT));
    if (**dataset >= 0) blobs[name.substr(0, slash)][index] = blob_of(dataset, path);
  }
  std::vector<StoredLayer> layers;
  layers.reserve(blobs.size());
  for (auto& [name, own] : blobs) layers.push_back({name, std::move(own)});
  return layers;
}

}  // namespace windlass::caffe
