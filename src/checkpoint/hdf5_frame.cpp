#include "checkpoint/hdf5_frame.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "data/hdf5_calls.hpp"

namespace windlass {
namespace {

using hdf5::Handle;

constexpr std::size_t kMetadataPerDataset = 2048;

template <typename Result>
Result checked(Result result) {
  if (result < 0) throw std::runtime_error(fmt::format("cannot lay out an HDF5 file: {}", hdf5::last_error()));
  return result;
}

hid_t type_of(FrameDataset::Type type) {
  if (type == FrameDataset::Type::f32) return H5T_NATIVE_FLOAT;
  if (type == FrameDataset::Type::f64) return H5T_NATIVE_DOUBLE;
  if (type == FrameDataset::Type::i32) return H5T_NATIVE_INT32;
  if (type == FrameDataset::Type::text) return H5T_C_S1;
  return type == FrameDataset::Type::i64 ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT64;
}

/// A file that lives in `image`, which grows only as far as the library writes. Its metadata comes first, so that is
/// never as far as the values.
Handle access_in_memory(std::string& image, std::size_t metadata_bytes) {
  H5FD_file_image_callbacks_t memory{};
  memory.image_realloc = [](void* /*old*/, std::size_t size, H5FD_file_image_op_t /*why*/, void* text) -> void* {
    static_cast<std::string*>(text)->resize(size);
    return static_cast<std::string*>(text)->data();
  };
  memory.image_free = [](void* /*start*/, H5FD_file_image_op_t /*why*/, void* /*text*/) -> herr_t { return 0; };
  memory.udata_copy = [](void* text) { return text; };
  memory.udata_free = [](void* /*text*/) -> herr_t { return 0; };
  memory.udata = &image;

  Handle access(checked(H5Pcreate(H5P_FILE_ACCESS)));
  checked(H5Pset_fapl_core(*access, kMetadataPerDataset, /*backing_store=*/false));
  checked(H5Pset_file_image_callbacks(*access, &memory));
  checked(H5Pset_meta_block_size(*access, metadata_bytes));
  checked(H5Pset_libver_bounds(*access, H5F_LIBVER_V18, H5F_LIBVER_V18));
  return access;
}

void add_format(hid_t file, int format) {
  const Handle scalar(checked(H5Screate(H5S_SCALAR)));
  const Handle attribute(checked(H5Acreate2(file, "format", H5T_NATIVE_INT, *scalar, H5P_DEFAULT, H5P_DEFAULT)));
  checked(H5Awrite(*attribute, H5T_NATIVE_INT, &format));
}

std::int64_t add_dataset(hid_t file, const FrameDataset& wanted) {
  const Handle link(checked(H5Pcreate(H5P_LINK_CREATE)));
  checked(H5Pset_create_intermediate_group(*link, 1));
  const Handle creation(checked(H5Pcreate(H5P_DATASET_CREATE)));
  checked(H5Pset_alloc_time(*creation, H5D_ALLOC_TIME_EARLY));
  checked(H5Pset_fill_time(*creation, H5D_FILL_TIME_NEVER));
  const Handle type(checked(H5Tcopy(type_of(wanted.type))));
  std::vector<hsize_t> extents(wanted.shape.begin(), wanted.shape.end());
  if (wanted.type == FrameDataset::Type::text) checked(H5Tset_size(*type, std::exchange(extents, {}).front()));
  const Handle space(checked(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr)));
  const Handle dataset(checked(H5Dcreate2(file, wanted.path.c_str(), *type, *space, *link, *creation, H5P_DEFAULT)));
  return std::ranges::count(extents, 0) > 0 ? 0 : checked(static_cast<std::int64_t>(H5Dget_offset(*dataset)));
}

}  // namespace

Hdf5Frame make_hdf5_frame(const std::vector<FrameDataset>& datasets, std::optional<int> format) {
  Hdf5Frame frame;
  const auto lock = hdf5::lock();
  const Handle access = access_in_memory(frame.image, (datasets.size() + 1) * kMetadataPerDataset);
  // The library first tries to open the name on disk, where this one cannot exist.
  Handle file(checked(H5Fcreate("/dev/null/frame", H5F_ACC_TRUNC, H5P_DEFAULT, *access)));
  if (format) add_format(*file, *format);
  for (const FrameDataset& dataset : datasets) frame.offsets.push_back(add_dataset(*file, dataset));
  hsize_t bytes = 0;
  checked(H5Fget_filesize(*file, &bytes));
  checked(H5Fclose(file.release()));
  frame.file_bytes = static_cast<std::int64_t>(std::max<hsize_t>(bytes, frame.image.size()));
  return frame;
}

}  // namespace windlass
