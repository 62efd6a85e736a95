#include <algorithm>
#include <stdexcept>

#include "base/fail.hpp"
#include "base/portable.hpp"
#include "base/text.hpp"
#include "data/arrays/stored_arrays.hpp"
#include "data/batch.hpp"
#include "data/hdf5_calls.hpp"
#include "data/output_draft.hpp"
#include "data/writers.hpp"

namespace windlass {
namespace {

using hdf5::Handle;

constexpr std::int64_t kUsualChunkBytes = std::int64_t{256} << 10;
constexpr std::int64_t kMaxChunkBytes = (std::int64_t{1} << 32) - 1;  // the limit of HDF5 before version 2

Hdf5Layout complete(Hdf5Layout layout, const Hdf5Contents& contents, const std::string& location) {
  std::int64_t row_bytes = 0;
  for (const Field& field : contents.fields) row_bytes += static_cast<std::int64_t>(field.sample_bytes());
  if ((layout.gzip_level > 0 || contents.may_be_fewer) && layout.chunk_rows == 0) {
    layout.chunk_rows = ceil_div(kUsualChunkBytes, row_bytes);
  }
  layout.chunk_rows = std::min(layout.chunk_rows, contents.rows);
  if (layout.chunk_rows * row_bytes > kMaxChunkBytes) {
    refuse("{}: a chunk of {} rows is past HDF5's limit of 4 GiB", location, layout.chunk_rows);
  }
  return layout;
}

class Hdf5Output final : public Hdf5Writer {
 public:
  Hdf5Output(const std::string& location, Hdf5Contents contents, Hdf5Layout layout)
      : name_(storage::public_name(location)),
        contents_(std::move(contents)),
        layout_(complete(layout, contents_, name_)),
        draft_(location) {
    const auto lock = hdf5::lock();
    // HDF5 crashes if closing a dataset finds the disk full. So it may hold no data back, and H5Dwrite finds out.
    const auto access = hdf5::unlocked_access();
    check(H5Pset_cache(*access, 0, 0, 0, 1.0));
    check(H5Pset_sieve_buf_size(*access, 0));
    file_ = Handle(check(H5Fcreate(draft_.path().c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *access)));
    text_ = Handle(check(H5Tcopy(H5T_C_S1)));
    check(H5Tset_size(*text_, H5T_VARIABLE));
    check(H5Tset_cset(*text_, H5T_CSET_UTF8));
    for (const Field& field : contents_.fields) {
      datasets_.push_back(create(field, hdf5::native_type(field.type), contents_.rows, layout_));
    }
    if (contents_.has_ids) datasets_.push_back(create({"id"}, *text_, contents_.rows, {layout_.chunk_rows}));
  }

  std::int64_t grain() const override { return std::max<std::int64_t>(1, layout_.chunk_rows); }

  void append(std::int64_t rows, std::span<const void* const> arrays, std::span<const std::string> ids) override {
    if (rows == 0) return;
    const auto lock = hdf5::lock();
    const Range range{written_, written_ + rows};
    for (std::size_t i = 0; const Field& field : contents_.fields) {
      write(*datasets_[i], hdf5::native_type(field.type), range, field.shape, arrays[i]);
      ++i;
    }
    if (contents_.has_ids) write_text(*datasets_.back(), range, ids);
    written_ += rows;
  }

  // Closing writes the metadata, and so can fail.
  void publish(const std::vector<std::string>& classes) override {
    expect(written_ == contents_.rows || contents_.may_be_fewer, "all rows are written");
    const auto lock = hdf5::lock();
    for (std::size_t i = 0; i < datasets_.size() && written_ < contents_.rows; ++i) {
      const Shape sample = i < contents_.fields.size() ? contents_.fields[i].shape : Shape{};
      check(H5Dset_extent(*datasets_[i], hdf5::extents(written_, sample).data()));
    }
    if (const auto count = std::ssize(classes); count > 0) {
      write_text(*datasets_.emplace_back(create({"classes"}, *text_, count, {})), {0, count}, classes);
    }
    for (auto& dataset : datasets_) check(H5Dclose(dataset.release()));
    check(H5Fclose(file_.release()));
    draft_.publish();
  }

 private:
  Handle create(const Field& field, hid_t type, std::int64_t rows, Hdf5Layout layout) const {
    const auto extents = hdf5::extents(rows, field.shape);
    const auto rank = static_cast<int>(extents.size());
    const Handle space(check(H5Screate_simple(rank, extents.data(), nullptr)));
    const Handle link(check(H5Pcreate(H5P_LINK_CREATE)));
    check(H5Pset_create_intermediate_group(*link, 1));  // for names such as loss3/classifier
    const Handle creation(check(H5Pcreate(H5P_DATASET_CREATE)));
    check(H5Pset_obj_track_times(*creation, false));  // so that the same input gives the same file
    if (layout.chunk_rows > 0) {
      check(H5Pset_chunk(*creation, rank, hdf5::extents(layout.chunk_rows, field.shape).data()));
    }
    if (layout.gzip_level > 0) {
      if (field.type != ElementType::u8) check(H5Pset_shuffle(*creation));
      check(H5Pset_deflate(*creation, layout.gzip_level));
    }
    return Handle(check(H5Dcreate2(*file_, field.name.c_str(), type, *space, *link, *creation, H5P_DEFAULT)));
  }

  void write(hid_t dataset, hid_t type, Range rows, const Shape& sample, const void* values) const {
    auto box = arrays::all_of(sample);
    box.insert(box.begin(), rows);
    const hdf5::Selection selection(dataset, box);
    check(H5Dwrite(dataset, type, *selection.in_memory, *selection.in_file, H5P_DEFAULT, values));
  }

  void write_text(hid_t dataset, Range rows, std::span<const std::string> names) const {
    std::vector<std::string> texts(rows.size());
    std::vector<const char*> starts(rows.size());
    for (std::size_t i = 0; i < texts.size(); ++i) starts[i] = (texts[i] = as_text(names[i])).c_str();
    write(dataset, *text_, rows, {}, static_cast<const void*>(starts.data()));
  }

  template <typename Result>
  Result check(Result result) const {
    if (result < 0) throw std::runtime_error(fmt::format("{}: cannot write: {}", name_, hdf5::last_error()));
    return result;
  }

  std::string name_;
  Hdf5Contents contents_;
  Hdf5Layout layout_;
  OutputDraft draft_;
  Handle file_;
  Handle text_;
  std::vector<Handle> datasets_;  // the fields, then the ids
  std::int64_t written_ = 0;
};

}  // namespace

std::unique_ptr<Hdf5Writer> create_hdf5(const std::string& location, Hdf5Contents contents, Hdf5Layout layout) {
  return std::make_unique<Hdf5Output>(location, std::move(contents), layout);
}

void write_hdf5(const Dataset& data, const std::string& location, Hdf5Layout layout) {
  const auto writer = create_hdf5(location, {data.fields(), data.size()}, layout);
  std::vector<const void*> arrays(data.fields().size());
  for_each_batch(data, writer->grain(), [&](const Batch& batch) {
    for (std::size_t i = 0; i < arrays.size(); ++i) arrays[i] = batch.field(i).data();
    writer->append(batch.size(), arrays);
  });
  writer->publish();
}

}  // namespace windlass
