#include "data/hdf5_file.hpp"

#include <fmt/ranges.h>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "base/fail.hpp"
#include "base/portable.hpp"
#include "data/hdf5_remote.hpp"
#include "data/readers.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

using hdf5::Handle;

/// HDF5's own cache, for each open dataset. It serves the chunks of small fields, which span many of our blocks.
constexpr std::size_t kChunkCacheBytes = std::size_t{16} << 20U;
constexpr std::size_t kChunkCacheSlots = 1009;

bool is_numeric(hid_t dataset) {
  const auto kind = H5Tget_class(*Handle(H5Dget_type(dataset)));
  return kind == H5T_INTEGER || kind == H5T_FLOAT || kind == H5T_ENUM;  // h5py stores booleans as an enum
}

bool holds_unsigned_bytes(hid_t dataset) {
  const Handle type(H5Dget_type(dataset));
  return H5Tget_class(*type) == H5T_INTEGER && H5Tget_size(*type) == 1 && H5Tget_sign(*type) == H5T_SGN_NONE;
}

/// HDF5 reads the part of a virtual dataset whose file is gone as zeros. This looks where it does.
void require_sources(hid_t creation, const std::filesystem::path& file, const std::string& dataset) {
  std::size_t count = 0;
  if (std::getenv("HDF5_VDS_PREFIX") != nullptr || H5Pget_virtual_count(creation, &count) < 0) return;
  for (std::size_t i = 0; i < count; ++i) {
    std::array<char, PATH_MAX> name{};
    H5Pget_virtual_filename(creation, i, name.data(), name.size() - 1);
    const std::filesystem::path source = name.data();
    if (source.native().find('%') != std::string::npos) continue;  // a pattern for as many files as there are
    const auto near = source.is_absolute() ? source.filename() : source;
    const auto is_there = [](const std::filesystem::path& path) { return access(path.c_str(), R_OK) == 0; };
    if (is_there(source) || is_there(near) || is_there(file.parent_path() / near)) continue;
    refuse("{}: the virtual dataset '{}' needs {}, which cannot be read", file.native(), dataset, source.native());
  }
}

}  // namespace

template <typename Result>
Result Hdf5File::check(Result result) const {
  if (result < 0) refuse("{}: cannot read this HDF5 file: {}", path_, hdf5::last_error());
  return result;
}

/// With the rows first. Empty for a scalar that has none, and for anything but a dataset.
Shape Hdf5File::extents_of(hid_t dataset) const {
  const Handle space(H5Dget_space(dataset));
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  const int rank = H5Sget_simple_extent_dims(*space, extents.data(), nullptr);
  Shape shape(extents.begin(), extents.begin() + std::max(rank, 0));
  if (is_one_sample_ && H5Sget_simple_extent_npoints(*space) > 0) shape.insert(shape.begin(), 1);
  return shape;
}

Hdf5File::Hdf5File(std::string path, std::vector<std::string> names, bool is_one_sample)
    : path_(std::move(path)), is_one_sample_(is_one_sample) {
  const auto access = hdf5::unlocked_access();
  check(H5Pset_cache(*access, 0, kChunkCacheSlots, kChunkCacheBytes, 1.0));
  if (storage::is_remote(path_)) check(hdf5::read_in_ranges(*access));
  file_ = Handle(check(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, *access)));
  if (names.empty()) names = sample_dataset_names();
  for (const auto& name : names) add_field(name);
  forget_chunks_of_small_fields();
}

std::vector<std::string> Hdf5File::dataset_names() const {
  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const H5L_info_t*, void* all) -> herr_t {
    static_cast<std::vector<std::string>*>(all)->emplace_back(name);
    return 0;
  };
  check(H5Lvisit(*file_, H5_INDEX_NAME, H5_ITER_INC, collect, &names));
  std::erase_if(names, [&](const auto& name) { return *Handle(H5Dopen2(*file_, name.c_str(), H5P_DEFAULT)) < 0; });
  return names;
}

std::vector<std::string> Hdf5File::sample_dataset_names() const {
  std::vector<std::pair<std::string, std::int64_t>> lengths;
  std::pair<hssize_t, std::int64_t> largest{-1, 0};  // its values and rows
  for (const auto& name : dataset_names()) {
    const Handle dataset(check(H5Dopen2(*file_, name.c_str(), H5P_DEFAULT)));
    const auto extents = extents_of(*dataset);
    if (extents.empty() || !is_numeric(*dataset)) continue;
    lengths.emplace_back(name, extents.front());
    largest = std::max(largest, {H5Sget_simple_extent_npoints(*Handle(H5Dget_space(*dataset))), extents.front()});
  }
  std::vector<std::string> names;
  for (const auto& [name, rows] : lengths) {
    if (rows == largest.second) names.push_back(name);
  }
  if (names.empty()) refuse("{}: holds no array of numbers", path_);
  return names;
}

void Hdf5File::add_field(const std::string& name) {
  Stored stored{Handle(H5Dopen2(*file_, name.c_str(), H5P_DEFAULT))};
  if (*stored.dataset < 0) {
    const auto cause = hdf5::last_error();
    if (H5Lexists(*file_, name.c_str(), H5P_DEFAULT) > 0) refuse("{}: cannot open '{}': {}", path_, name, cause);
    refuse("{}: has no dataset '{}'; it has {}", path_, name, dataset_names());
  }
  const auto extents = extents_of(*stored.dataset);
  if (extents.empty() || !is_numeric(*stored.dataset)) refuse("{}: '{}' is not an array of numbers", path_, name);
  if (!fields_.empty() && extents.front() != rows_) {
    refuse("{}: '{}' has {} rows but '{}' has {}; if each file is one sample, give --sample-per-file", path_,
           fields_.front().name, rows_, name, extents.front());
  }
  rows_ = extents.front();

  Field field{name, {extents.begin() + 1, extents.end()}};
  check_data_size(path_, rows_ == 0 ? 1 : rows_, {field});  // one file of many may be empty
  const bool is_label = element_count(field.shape) == 1 || name.find("label") != std::string::npos;
  stored.packing = arrays::Packing(*stored.dataset);
  if (!is_label && !stored.packing.changes_values() && holds_unsigned_bytes(*stored.dataset))
    field.type = ElementType::u8;
  examine_chunks(field, stored);
  fields_.push_back(std::move(field));
  stored_.push_back(std::move(stored));
}

void Hdf5File::examine_chunks(const Field& field, Stored& stored) const {
  const Handle creation(check(H5Dget_create_plist(*stored.dataset)));
  if (H5Pget_layout(*creation) == H5D_VIRTUAL) require_sources(*creation, path_, field.name);
  if (H5Pget_layout(*creation) != H5D_CHUNKED) return;
  std::array<hsize_t, H5S_MAX_RANK + 1> chunk{};
  check(H5Pget_chunk(*creation, H5S_MAX_RANK, &chunk.at(is_one_sample_ ? 1 : 0)));
  const auto extent = [&](std::size_t axis) { return std::max<std::int64_t>(1, chunk.at(axis)); };
  stored.chunk_rows = std::min(extent(0), rows_);
  stored.chunks_across = 1;
  for (std::size_t axis = 0; axis < field.shape.size(); ++axis) {
    stored.chunks_across *= (field.shape[axis] - 1) / extent(axis + 1) + 1;
  }

  for (int i = 0; i < check(H5Pget_nfilters(*creation)); ++i) {
    std::array<char, 64> name{};
    const auto filter = H5Pget_filter2(*creation, i, nullptr, nullptr, nullptr, name.size() - 1, name.data(), nullptr);
    if (H5Zfilter_avail(check(filter)) > 0) continue;
    refuse("{}: '{}' needs the HDF5 filter {} ({}); set HDF5_PLUGIN_PATH to its plugin, or compress with gzip", path_,
           field.name, filter, name.data());
  }
}

/// Reading a label's chunk again costs little, so its size should not decide how the samples are shuffled.
void Hdf5File::forget_chunks_of_small_fields() {
  const auto values = [](const Field& field) { return element_count(field.shape); };
  const auto most_values = values(*std::ranges::max_element(fields_, {}, values));
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    if (values(fields_[i]) * 4 <= most_values) stored_[i].chunk_rows = 0;
  }
}

bool Hdf5File::has_rows_of(const std::string& name) const {
  const Handle dataset(H5Dopen2(*file_, name.c_str(), H5P_DEFAULT));
  const auto extents = extents_of(*dataset);
  return !extents.empty() && extents.front() == rows_ && is_numeric(*dataset);
}

std::int64_t Hdf5File::chunk_rows() const {
  return std::ranges::max_element(stored_, {}, &Stored::chunk_rows)->chunk_rows;
}

std::int64_t Hdf5File::chunks_holding(Range rows) const {
  std::int64_t chunks = 0;
  for (const auto& stored : stored_) {
    if (stored.chunk_rows == 0) continue;
    chunks += (ceil_div(rows.end, stored.chunk_rows) - rows.begin / stored.chunk_rows) * stored.chunks_across;
  }
  return chunks;
}

bool Hdf5File::may_miss_values() const {
  return std::ranges::any_of(stored_, [](const Stored& stored) { return stored.packing.marks_missing_values(); });
}

void Hdf5File::read(std::size_t field, Range rows, const arrays::Box& box, ElementType as, std::byte* into) const {
  const auto dataset = *stored_[field].dataset;
  arrays::Box part = box;
  if (!is_one_sample_) part.insert(part.begin(), rows);
  const hdf5::Selection selection(dataset, part);
  if (H5Dread(dataset, hdf5::native_type(as), *selection.in_memory, *selection.in_file, H5P_DEFAULT, into) < 0) {
    refuse("{}: cannot read rows {} to {} of '{}': {}", path_, rows.begin, rows.end - 1, fields_[field].name,
           hdf5::last_error());
  }
  if (as != ElementType::f32) return;
  const auto count = static_cast<std::size_t>(H5Sget_simple_extent_npoints(*selection.in_memory));
  stored_[field].packing.unpack({reinterpret_cast<float*>(into), count});
}

}  // namespace windlass
