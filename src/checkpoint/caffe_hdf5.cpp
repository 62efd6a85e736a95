#include "checkpoint/caffe_hdf5.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "checkpoint/checksum.hpp"
#include "checkpoint/hdf5_frame.hpp"
#include "data/hdf5_calls.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

using hdf5::Handle;
using Type = FrameDataset::Type;

class FileInMemory {
 public:
  void add(FrameDataset dataset, std::string_view values) {
    datasets_.push_back(std::move(dataset));
    values_.push_back(values);
  }

  void add(const std::string& group, const std::vector<SnapshotBlob>& blobs) {
    for (std::size_t i = 0; i < blobs.size(); ++i) {
      add({fmt::format("{}/{}", group, i), Type::f32, blobs[i].shape}, bytes_of(blobs[i].values));
    }
  }

  std::string bytes() const {
    Hdf5Frame frame = make_hdf5_frame(datasets_, std::nullopt);
    frame.image.resize(frame.file_bytes);
    for (std::size_t i = 0; i < values_.size(); ++i) std::ranges::copy(values_[i], &frame.image[frame.offsets[i]]);
    return std::move(frame.image);
  }

 private:
  std::vector<FrameDataset> datasets_;
  std::vector<std::string_view> values_;
};

class StateFile {
 public:
  explicit StateFile(const std::string& location) : name_(storage::public_name(location)) {
    const auto path = storage::fetch(location);
    const auto lock = hdf5::lock();
    file_ = Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, *hdf5::unlocked_access()));
    if (*file_ < 0) refuse("{}: cannot be read as HDF5: {}", name_, hdf5::last_error());
  }

  bool has(const std::string& path) const { return H5Lexists(*file_, path.c_str(), H5P_DEFAULT) > 0; }

  template <typename T>
  std::vector<T> read(const std::string& path, hid_t type, std::int64_t most) const {
    const Handle dataset(H5Dopen2(*file_, path.c_str(), H5P_DEFAULT));
    const auto count = H5Sget_simple_extent_npoints(*Handle(H5Dget_space(*dataset)));
    if (count < 1 || count > most) refuse("{}: '{}' is missing, or does not fit the net", name_, path);
    std::vector<T> values(count * H5Tget_size(type) / sizeof(T));
    if (H5Dread(*dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()) < 0) {
      refuse("{}: cannot read '{}': {}", name_, path, hdf5::last_error());
    }
    return values;
  }

 private:
  std::string name_;
  Handle file_;
};

}  // namespace

std::string as_hdf5(const std::vector<SnapshotLayer>& layers) {
  FileInMemory file;
  for (const auto& [name, blobs] : layers) file.add("data/" + name, blobs);
  return file.bytes();
}

std::string as_hdf5(const SolverState& state) {
  FileInMemory file;
  file.add({"iter", Type::i32, {1}}, bytes_of(std::span(&state.iter, 1)));
  file.add({"current_step", Type::i32, {1}}, bytes_of(std::span(&state.current_step, 1)));
  file.add({"learned_net", Type::text, {std::ssize(state.learned_net) + 1}}, state.learned_net);
  file.add("history", state.history);
  return file.bytes();
}

SolverState read_hdf5_solverstate(const std::string& location, std::int64_t most_values) {
  constexpr std::size_t kMaxPath = 4096;
  const StateFile file(location);
  const auto lock = hdf5::lock();
  SolverState state{.iter = file.read<std::int32_t>("iter", H5T_NATIVE_INT32, 1).front()};
  if (file.has("current_step"))
    state.current_step = file.read<std::int32_t>("current_step", H5T_NATIVE_INT32, 1).front();
  if (file.has("learned_net")) {
    const Handle text(H5Tcopy(H5T_C_S1));
    H5Tset_size(*text, kMaxPath);
    state.learned_net = file.read<char>("learned_net", *text, 1).data();
  }
  for (std::string path = "history/0"; file.has(path); path = fmt::format("history/{}", state.history.size())) {
    state.history.push_back({.values = file.read<float>(path, H5T_NATIVE_FLOAT, most_values)});
    most_values -= std::ssize(state.history.back().values);
  }
  return state;
}

}  // namespace windlass
