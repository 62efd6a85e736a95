#include <fcntl.h>

#include <algorithm>
#include <stdexcept>

#include "base/fail.hpp"
#include "base/portable.hpp"
#include "data/batch.hpp"
#include "data/hdf5_calls.hpp"
#include "data/writers.hpp"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

using hdf5::Handle;

constexpr std::int64_t kUsualChunkBytes = std::int64_t{256} << 10;
constexpr std::int64_t kMaxChunkBytes = (std::int64_t{1} << 32) - 1;  // the limit of HDF5 before version 2

class Hdf5Writer {
 public:
  Hdf5Writer(const std::filesystem::path& path, std::string name) : name_(std::move(name)) {
    const auto lock = hdf5::lock();
    // HDF5 crashes if closing a dataset finds the disk full. So it may hold no data back, and H5Dwrite finds out.
    const auto access = hdf5::unlocked_access();
    check(H5Pset_cache(*access, 0, 0, 0, 1.0));
    check(H5Pset_sieve_buf_size(*access, 0));
    file_ = Handle(check(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *access)));
  }

  void add_dataset(const Field& field, std::int64_t rows, Hdf5Layout layout) {
    const auto lock = hdf5::lock();
    const auto extents = hdf5::extents(rows, field.shape);
    const auto rank = static_cast<int>(extents.size());
    const Handle space(check(H5Screate_simple(rank, extents.data(), nullptr)));
    const Handle creation(check(H5Pcreate(H5P_DATASET_CREATE)));
    check(H5Pset_obj_track_times(*creation, false));  // so that the same input gives the same file
    if (layout.chunk_rows > 0)
      check(H5Pset_chunk(*creation, rank, hdf5::extents(layout.chunk_rows, field.shape).data()));
    if (layout.gzip_level > 0) {
      if (field.type != ElementType::u8) check(H5Pset_shuffle(*creation));
      check(H5Pset_deflate(*creation, layout.gzip_level));
    }
    const auto type = hdf5::native_type(field.type);
    datasets_.emplace_back(
        check(H5Dcreate2(*file_, field.name.c_str(), type, *space, H5P_DEFAULT, *creation, H5P_DEFAULT)));
  }

  void write(const std::vector<Field>& fields, const Batch& batch) {
    const auto lock = hdf5::lock();
    const Range rows{batch.samples().front(), batch.samples().back() + 1};
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const hdf5::RowSelection selection(*datasets_[i], rows, fields[i].shape);
      check(H5Dwrite(*datasets_[i], hdf5::native_type(fields[i].type), *selection.in_memory, *selection.in_file,
                     H5P_DEFAULT, batch.field(i).data()));
    }
  }

  /// Closing writes the metadata, and so can fail.
  void close() {
    const auto lock = hdf5::lock();
    for (auto& dataset : datasets_) check(H5Dclose(dataset.release()));
    check(H5Fclose(file_.release()));
  }

 private:
  template <typename Result>
  Result check(Result result) const {
    if (result < 0) throw std::runtime_error(fmt::format("{}: cannot write: {}", name_, hdf5::last_error()));
    return result;
  }

  std::string name_;
  Handle file_;
  std::vector<Handle> datasets_;
};

}  // namespace

void write_hdf5(const Dataset& data, const std::string& location, Hdf5Layout layout) {
  if (layout.gzip_level > 0 && layout.chunk_rows == 0)
    layout.chunk_rows = ceil_div(kUsualChunkBytes, data.sample_bytes());
  layout.chunk_rows = std::min(layout.chunk_rows, data.size());
  if (layout.chunk_rows * data.sample_bytes() > kMaxChunkBytes) {
    refuse("{}: a chunk of {} rows is past HDF5's limit of 4 GiB", location, layout.chunk_rows);
  }
  storage::Draft draft(location);
  storage::LocalFile(draft.path(), O_WRONLY | O_CREAT | O_EXCL).sync();  // says plainly why it cannot be created
  Hdf5Writer writer(draft.path(), location);
  for (const auto& field : data.fields()) writer.add_dataset(field, data.size(), layout);
  const auto grain = std::max<std::int64_t>(1, layout.chunk_rows);  // so that each chunk is compressed once
  for_each_batch(data, grain, [&](const Batch& batch) { writer.write(data.fields(), batch); });
  writer.close();
  draft.publish();
}

}  // namespace windlass
