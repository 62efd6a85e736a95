#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <mutex>

#include "base/fail.hpp"
#include "data/readers.hpp"
#include "storage/local_file.hpp"

namespace windlass {
namespace {

template <typename T>
T from_big_endian(const std::byte* bytes) {
  std::array<std::byte, sizeof(T)> reversed{};
  std::reverse_copy(bytes, bytes + sizeof(T), reversed.begin());
  return std::bit_cast<T>(reversed);
}

struct IdxType {
  std::uint8_t code;
  std::size_t bytes;
  float (*decode)(const std::byte*);
};

template <typename T>
constexpr IdxType idx_type(std::uint8_t code) {
  return {code, sizeof(T), [](const std::byte* bytes) { return static_cast<float>(from_big_endian<T>(bytes)); }};
}

constexpr std::array kIdxTypes{idx_type<std::uint8_t>(8),  idx_type<std::int8_t>(9), idx_type<std::int16_t>(11),
                               idx_type<std::int32_t>(12), idx_type<float>(13),      idx_type<double>(14)};

/// One array: two zero bytes, its type, its rank, its extents and its values, all big-endian.
class IdxFile {
 public:
  explicit IdxFile(std::string path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rb"), gzclose) {
    if (!file_) storage::fail_on(path_, "open");
    std::array<std::byte, 4> word{};
    take(word);
    const auto* type = std::ranges::find(kIdxTypes, std::to_integer<std::uint8_t>(word[2]), &IdxType::code);
    const auto rank = std::to_integer<int>(word[3]);
    if (from_big_endian<std::uint16_t>(word.data()) != 0 || type == kIdxTypes.end() || rank == 0) {
      refuse("{}: is not an IDX file", path_);
    }
    type_ = *type;
    for (int axis = 0; axis < rank; ++axis) {
      take(word);
      shape_.push_back(from_big_endian<std::uint32_t>(word.data()));
    }
    rows_ = shape_.front();
    shape_.erase(shape_.begin());
    check_data_size(path_, rows_, {{"data", shape_}});
    header_bytes_ = gztell(file_.get());
    values_ = element_count(shape_);
  }

  const std::string& path() const { return path_; }
  std::int64_t rows() const { return rows_; }
  const Shape& shape() const { return shape_; }
  bool holds_unsigned_bytes() const { return type_.code == kIdxTypes.front().code; }

  void read(std::span<const std::int64_t> rows, ElementType as, std::byte* into) {
    const auto stored_bytes = static_cast<std::int64_t>(values_ * type_.bytes);
    for (const auto row : rows) {
      const auto start = header_bytes_ + row * stored_bytes;
      if (gztell(file_.get()) != start && gzseek(file_.get(), start, SEEK_SET) < 0) fail();
      if (as == ElementType::u8) {
        take({into, values_});
      } else {
        take_as_floats(reinterpret_cast<float*>(into));
      }
      into += values_ * size_of(as);
      if (row == rows_ - 1) check_end();
    }
  }

 private:
  void take(std::span<std::byte> bytes) {
    if (gzfread(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) fail();
  }

  void take_as_floats(float* into) {
    for (std::size_t done = 0; done < values_;) {
      const auto count = std::min(values_ - done, piece_.size() / type_.bytes);
      take(std::span(piece_).first(count * type_.bytes));
      for (std::size_t i = 0; i < count; ++i) into[done++] = type_.decode(&piece_[i * type_.bytes]);
    }
  }

  /// Reading past the end also makes zlib verify its checksum.
  void check_end() {
    if (gzgetc(file_.get()) >= 0) refuse("{}: holds more than the {} rows that its header says", path_, rows_);
    int error = Z_OK;
    gzerror(file_.get(), &error);
    if (error != Z_OK) fail();
  }

  [[noreturn]] void fail() const {
    int error = Z_OK;
    gzerror(file_.get(), &error);
    if (error == Z_ERRNO) storage::fail_on(path_, "read");
    refuse("{}: the file is {}", path_, error == Z_OK || error == Z_BUF_ERROR ? "truncated" : "damaged");
  }

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  IdxType type_{};
  std::int64_t rows_ = 0;
  Shape shape_;
  std::size_t values_ = 0;  // in a row
  std::int64_t header_bytes_ = 0;
  std::array<std::byte, 4096> piece_{};
};

class IdxDataset final : public Dataset {
 public:
  IdxDataset(const std::string& images, const std::string& labels) : images_(images), labels_(labels) {
    if (images_.rows() != labels_.rows()) {
      refuse("{} holds {} images but {} holds {} labels", images, images_.rows(), labels, labels_.rows());
    }
    if (element_count(labels_.shape()) > element_count(images_.shape())) {
      refuse("{}: its labels are larger than the images of {}; are the two files swapped?", labels, images);
    }
    auto shape = images_.shape();
    if (shape.size() == 2) shape.insert(shape.begin(), 1);  // grey images have one channel
    fields_ = {{"data", shape, images_.holds_unsigned_bytes() ? ElementType::u8 : ElementType::f32},
               {"label", labels_.shape(), ElementType::f32}};
  }

  std::int64_t size() const override { return images_.rows(); }
  const std::vector<Field>& fields() const override { return fields_; }
  std::string locate(std::int64_t sample) const override { return fmt::format("{}: row {}", labels_.path(), sample); }

  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const override {
    const std::scoped_lock lock(mutex_);
    images_.read(samples, fields_[0].type, arrays[0]);
    labels_.read(samples, fields_[1].type, arrays[1]);
  }

 private:
  mutable std::mutex mutex_;
  mutable IdxFile images_;
  mutable IdxFile labels_;
  std::vector<Field> fields_;
};

}  // namespace

std::unique_ptr<Dataset> open_idx(const std::string& images, const std::string& labels) {
  return std::make_unique<IdxDataset>(images, labels);
}

}  // namespace windlass
