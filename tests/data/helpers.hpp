#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "data/dataset.hpp"
#include "support/scratch_folder.hpp"
#include "windlass/error.hpp"

namespace windlass::testing {

using Numbers = std::vector<std::int64_t>;
using Records = std::vector<std::pair<std::string, std::string>>;

/// 0, 1, ..., count - 1
Numbers count_to(std::int64_t count);
Numbers sorted(Numbers numbers);

std::string fixture(const std::string& name);
std::string contents(const std::filesystem::path& file);

/// The message of the InputError that `action` throws, or a note that it threw none.
std::string refusal(const std::function<void()>& action);

/// Samples that are computed on demand. Value j of sample i is i + j (modulo 256 for u8), and the labels 0 to 9 come
/// in ten equal runs.
class Synthetic : public Dataset {
 public:
  explicit Synthetic(std::int64_t samples, Shape shape = {1, 2, 3}, ElementType type = ElementType::f32);

  std::int64_t size() const override { return samples_; }
  const std::vector<Field>& fields() const override { return fields_; }
  std::string locate(std::int64_t sample) const override { return "synthetic " + std::to_string(sample); }
  void read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const override;

  std::int64_t broken_sample = -1;  // reading it throws

 private:
  std::int64_t samples_;
  std::vector<Field> fields_;
};

/// Opens a data set for a process that is on its own.
std::unique_ptr<Dataset> open(const std::vector<std::string>& locations, const std::vector<std::string>& fields = {},
                              const ReaderOptions& options = {});

/// One field of all samples, or of some, as floats.
std::vector<float> values(const Dataset& data, std::size_t field);
std::vector<float> values(const Dataset& data, std::size_t field, const Numbers& samples);

/// Through liblmdb. Each step is one transaction, in which an empty value deletes its key.
void put_records(const std::filesystem::path& folder, const std::vector<Records>& steps);
Records get_records(const std::filesystem::path& folder);

}  // namespace windlass::testing
