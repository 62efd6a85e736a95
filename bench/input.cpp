// How fast one data set's training batches are read, with nothing else to do. bench/input.py runs it.
// Usage: bench_input DATA BATCH SECONDS FIRST_BATCH_FILE [--crop N and other options for images, each with a value]

#include <fmt/format.h>

#include <chrono>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "data/loader.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

/// For the script to check: the first samples in file order, as validation sees them, and then their labels.
void write_first_batch(const DataSource& source, std::int64_t size, const std::string& file) {
  const auto host = solitary_host_group();
  const auto data = open_dataset(source, *host, kSinglePass);
  Batch batch(*data, size);
  batch.load(Schedule::evaluation(*data, size), 0);
  std::string bytes;
  for (const auto field : {batch.field(0), batch.field(1)}) {
    bytes.append(reinterpret_cast<const char*>(field.data()), field.size());
  }
  storage::write_file(file, bytes, storage::IfExists::replace);
}

double samples_per_second(DataSource source, std::int64_t batch, double seconds) {
  source.augmentation = RandomKey{1};
  const auto host = solitary_host_group();
  const auto data = open_dataset(source, *host);
  Loader loader(*data, Schedule::training(*data, Sharding::shuffle, 1, batch));
  // Raw data is timed from its second epoch, as PyTorch is. The loader is as far ahead at the start as at the end.
  const std::int64_t warm_up = data->is_augmented() ? 3 : data->size() / batch + 3;
  for (std::int64_t step = 0; step < warm_up; ++step) loader.next();
  const auto start = std::chrono::steady_clock::now();
  std::int64_t samples = 0;
  std::chrono::duration<double> elapsed{};
  for (; elapsed.count() < seconds; elapsed = std::chrono::steady_clock::now() - start) samples += loader.next().size();
  return static_cast<double>(samples) / elapsed.count();
}

}  // namespace
}  // namespace windlass

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  windlass::DataSource source{{words.at(0)}, {"data", "label"}};
  for (std::size_t i = 4; i < words.size(); i += 2) set_image_option(source.images, words[i], words.at(i + 1));
  windlass::write_first_batch(source, std::stoll(words.at(1)), words.at(3));
  fmt::print("{}\n", windlass::samples_per_second(source, std::stoll(words.at(1)), std::stod(words.at(2))));
} catch (const std::exception& error) {
  fmt::print(stderr, "bench_input: {}\n", error.what());
  return 1;
}
