#include <lmdb.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <stdexcept>

#include "base/fail.hpp"
#include "data/batch.hpp"
#include "data/datum.hpp"
#include "data/writers.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

constexpr std::size_t kMaxDatumBytes = std::size_t{1} << 30U;  // safely within protobuf's 2 GiB

DatumShape datum_shape(const Dataset& data, const std::string& location) {
  const auto& fields = data.fields();
  const auto& shape = fields.front().shape;
  if (shape.size() > 3 || fields.front().sample_bytes() > kMaxDatumBytes) {
    refuse("{}: an LMDB record has at most 3 dimensions and 1 GiB, but '{}' has samples of shape {}; write HDF5",
           location, fields.front().name, to_string(shape));
  }
  if (fields.size() > 2 || (fields.size() == 2 && fields.back().sample_bytes() != sizeof(float))) {
    refuse("{}: an LMDB record has one label, but '{}' has samples of shape {}; write HDF5", location,
           fields.back().name, to_string(fields.back().shape));
  }
  DatumShape result{1, 1, 1};  // a vector becomes channels, and a matrix one channel
  std::ranges::copy(shape, result.begin() + (shape.size() == 2 ? 1 : 0));
  return result;
}

std::int32_t label_of(const Dataset& data, const Batch& batch, std::int64_t row) {
  if (data.fields().size() == 1) return 0;
  const float label = batch.floats(1)[row];
  if (!(std::abs(label) < 0x1p24F) || label != std::trunc(label)) {  // from there on, f32 may have rounded it
    refuse("{}: LMDB needs labels that are whole numbers below 2^24, not {}", data.locate(batch.samples()[row]), label);
  }
  return static_cast<std::int32_t>(label);
}

/// Address space only: the file grows as it fills. A record may waste a page, or as much again as its size.
std::size_t map_bytes(const Dataset& data) {
  return data.size() * (data.sample_bytes() * 4 + 256) + (std::size_t{64} << 20U);
}

}  // namespace

void write_lmdb(const Dataset& data, const std::string& location) {
  const auto shape = datum_shape(data, location);
  const auto check = [&](int error) {
    if (error != 0) throw std::runtime_error(fmt::format("{}: cannot write: {}", location, mdb_strerror(error)));
  };
  storage::Draft draft(location);
  storage::make_folder(draft.path().native());

  MDB_env* opened = nullptr;
  check(mdb_env_create(&opened));
  std::unique_ptr<MDB_env, void (*)(MDB_env*)> environment(opened, mdb_env_close);
  check(mdb_env_set_mapsize(opened, map_bytes(data)));
  check(mdb_env_open(opened, draft.path().c_str(), MDB_NOLOCK | MDB_NOSYNC, 0666));  // the draft is ours, and syncs

  const auto key_digits = std::max<std::size_t>(8, fmt::formatted_size("{}", data.size() - 1));
  const auto& image = data.fields().front();
  const auto image_bytes = image.sample_bytes();
  std::string record;
  for_each_batch(data, 1, [&](const Batch& batch) {
    MDB_txn* begun = nullptr;
    check(mdb_txn_begin(opened, nullptr, 0, &begun));
    std::unique_ptr<MDB_txn, void (*)(MDB_txn*)> transaction(begun, mdb_txn_abort);
    MDB_dbi database = 0;
    check(mdb_dbi_open(begun, nullptr, 0, &database));
    for (std::int64_t row = 0; row < batch.size(); ++row) {
      const auto values = batch.field(0).subspan(row * image_bytes, image_bytes);
      serialize_datum(shape, image.type, values, label_of(data, batch, row), record);
      auto digits = fmt::format("{:0{}}", batch.samples()[row], key_digits);
      MDB_val key{digits.size(), digits.data()};
      MDB_val value{record.size(), record.data()};
      check(mdb_put(begun, database, &key, &value, MDB_APPEND));
    }
    check(mdb_txn_commit(transaction.release()));
  });
  environment.reset();
  draft.publish();
}

}  // namespace windlass
