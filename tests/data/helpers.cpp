#include "helpers.hpp"

#include <lmdb.h>

#include <algorithm>
#include <numeric>

#include "base/fail.hpp"
#include "storage/storage.hpp"

namespace windlass::testing {
namespace {

void check(int error) { expect(error == 0, mdb_strerror(error)); }

void in_transaction(const std::filesystem::path& folder, unsigned flags,
                    const std::function<void(MDB_txn*, MDB_dbi)>& work) {
  MDB_env* environment = nullptr;
  MDB_txn* transaction = nullptr;
  MDB_dbi database = 0;
  check(mdb_env_create(&environment));
  check(mdb_env_set_mapsize(environment, std::size_t{1} << 28U));
  check(mdb_env_open(environment, folder.c_str(), flags | MDB_NOSYNC, 0644));
  check(mdb_txn_begin(environment, nullptr, flags, &transaction));
  check(mdb_dbi_open(transaction, nullptr, 0, &database));
  work(transaction, database);
  check(mdb_txn_commit(transaction));
  mdb_env_close(environment);
}

}  // namespace

Numbers count_to(std::int64_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Numbers sorted(Numbers numbers) {
  std::ranges::sort(numbers);
  return numbers;
}

std::string fixture(const std::string& name) { return "tests/data/fixtures/" + name; }

std::string contents(const std::filesystem::path& file) { return storage::read_file(file.native(), 1U << 30U); }

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was refused";
}

Synthetic::Synthetic(std::int64_t samples, Shape shape, ElementType type)
    : samples_(samples), fields_{{"data", std::move(shape), type}, {"label", {}, ElementType::f32}} {}

void Synthetic::read(std::span<const std::int64_t> samples, std::span<std::byte* const> arrays) const {
  const auto width = element_count(fields_[0].shape);
  for (std::int64_t i = 0; i < std::ssize(samples); ++i) {
    if (samples[i] == broken_sample) refuse("{} is broken", locate(samples[i]));
    for (std::int64_t j = 0; j < width; ++j) {
      if (fields_[0].type == ElementType::u8) {
        arrays[0][i * width + j] = static_cast<std::byte>(samples[i] + j);
      } else {
        reinterpret_cast<float*>(arrays[0])[i * width + j] = static_cast<float>(samples[i] + j);
      }
    }
    const auto label = samples[i] * 10 / samples_;
    reinterpret_cast<float*>(arrays[1])[i] = static_cast<float>(label);
  }
}

std::unique_ptr<Dataset> open(const std::vector<std::string>& locations, const std::vector<std::string>& fields,
                              const ReaderOptions& options) {
  static const auto host = solitary_host_group();
  return open_dataset({locations, fields}, *host, options);
}

std::vector<float> values(const Dataset& data, std::size_t field) { return values(data, field, count_to(data.size())); }

std::vector<float> values(const Dataset& data, std::size_t field, const Numbers& samples) {
  std::vector<std::vector<float>> arrays;
  std::vector<std::byte*> starts;
  for (const auto& each : data.fields()) {
    auto& array = arrays.emplace_back(samples.size() * element_count(each.shape));
    starts.push_back(reinterpret_cast<std::byte*>(array.data()));
  }
  data.read(samples, starts);
  if (data.fields()[field].type == ElementType::f32) return arrays[field];
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(starts[field]);
  return {bytes, bytes + arrays[field].size()};
}

void put_records(const std::filesystem::path& folder, const std::vector<Records>& steps) {
  std::filesystem::create_directories(folder);
  for (auto records : steps) {
    in_transaction(folder, 0, [&](MDB_txn* transaction, MDB_dbi database) {
      for (auto& [name, bytes] : records) {
        MDB_val key{name.size(), name.data()};
        MDB_val value{bytes.size(), bytes.data()};
        const int error = bytes.empty() ? mdb_del(transaction, database, &key, nullptr)
                                        : mdb_put(transaction, database, &key, &value, 0);
        if (error != MDB_NOTFOUND) check(error);
      }
    });
  }
}

Records get_records(const std::filesystem::path& folder) {
  Records records;
  in_transaction(folder, MDB_RDONLY | MDB_NOLOCK, [&](MDB_txn* transaction, MDB_dbi database) {
    const auto text = [](MDB_val it) { return std::string(static_cast<const char*>(it.mv_data), it.mv_size); };
    MDB_cursor* cursor = nullptr;
    check(mdb_cursor_open(transaction, database, &cursor));
    for (MDB_val key, value; mdb_cursor_get(cursor, &key, &value, MDB_NEXT) == 0;) {
      records.emplace_back(text(key), text(value));
    }
    mdb_cursor_close(cursor);
  });
  return records;
}

}  // namespace windlass::testing
