#include <cstring>
#include <deque>

#include "base/fail.hpp"
#include "data/file_rows.hpp"
#include "data/readers.hpp"
#include "storage/local_file.hpp"

namespace windlass {
namespace {

constexpr std::size_t kImageBytes = std::size_t{3} * 32 * 32;

/// A file is only records: labels of one byte each, of which we take the last, and then an image.
struct Variant {
  unsigned classes;
  std::size_t label_bytes;

  std::size_t record_bytes() const { return label_bytes + kImageBytes; }
  unsigned label(std::string_view file, std::size_t row) const {
    return static_cast<std::uint8_t>(file[row * record_bytes() + label_bytes - 1]);
  }

  /// A few sizes suit both variants, so the labels must agree too.
  bool fits(std::string_view file) const {
    if (file.empty() || file.size() % record_bytes() != 0) return false;
    for (std::size_t row = 0; row < file.size() / record_bytes(); ++row) {
      if (label(file, row) >= classes) return false;
    }
    return true;
  }
};

constexpr Variant kCifar10{10, 1};
constexpr Variant kCifar100{100, 2};

class CifarDataset final : public Dataset {
 public:
  explicit CifarDataset(std::vector<std::string> paths) : paths_(std::move(paths)) {
    for (const auto& path : paths_) {
      const auto bytes = files_.emplace_back(path).bytes();
      const auto variant = kCifar10.fits(bytes) ? kCifar10 : kCifar100;
      if (!variant.fits(bytes)) {
        refuse("{}: is truncated or is not CIFAR, whose records have 3073 or 3074 bytes and labels below 10 or 100",
               path);
      }
      if (files_.size() > 1 && variant.classes != variant_.classes) {
        refuse("{} is CIFAR-{} but {} is CIFAR-{}", paths_.front(), variant_.classes, path, variant.classes);
      }
      variant_ = variant;
      rows_.add_file(static_cast<std::int64_t>(bytes.size() / variant.record_bytes()));
    }
  }

  std::int64_t size() const override { return rows_.total(); }
  const std::vector<Field>& fields() const override { return fields_; }

  std::string locate(std::int64_t sample) const override {
    const auto place = rows_.find(sample);
    return fmt::format("{}: record {}", paths_[place.file], place.row);
  }

  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const override {
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const auto place = rows_.find(samples[i]);
      const auto file = files_[place.file].bytes();
      const auto* image = &file[place.row * variant_.record_bytes() + variant_.label_bytes];
      std::memcpy(arrays[0] + i * kImageBytes, image, kImageBytes);
      reinterpret_cast<float*>(arrays[1])[i] = static_cast<float>(variant_.label(file, place.row));
    }
  }

 private:
  std::vector<std::string> paths_;
  std::deque<storage::MappedFile> files_;
  FileRows rows_;
  Variant variant_ = kCifar10;
  std::vector<Field> fields_{{"data", {3, 32, 32}, ElementType::u8}, {"label", {}, ElementType::f32}};
};

}  // namespace

std::unique_ptr<Dataset> open_cifar(const std::vector<std::string>& paths) {
  return std::make_unique<CifarDataset>(paths);
}

}  // namespace windlass
