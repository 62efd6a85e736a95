#include <fcntl.h>
#include <lmdb.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <stdexcept>

#include "base/fail.hpp"
#include "data/batch.hpp"
#include "data/datum.hpp"
#include "data/output_draft.hpp"
#include "data/writers.hpp"

namespace windlass {
namespace {

constexpr std::size_t kMaxDatumBytes = std::size_t{1} << 30U;  // safely within protobuf's 2 GiB
constexpr std::size_t kTransactionBytes = std::size_t{4} << 20U;
constexpr std::size_t kMaxKeyBytes = 511;

DatumShape record_shape(const Dataset& data, const std::string& location) {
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
  return datum_shape(shape);
}

std::int32_t label_of(const Dataset& data, const Batch& batch, std::int64_t row) {
  if (data.fields().size() == 1) return 0;
  const float label = batch.floats(1)[row];
  if (!(std::abs(label) < 0x1p24F) || label != std::trunc(label)) {  // from there on, f32 may have rounded it
    refuse("{}: LMDB needs labels that are whole numbers below 2^24, not {}", data.locate(batch.samples()[row]), label);
  }
  return static_cast<std::int32_t>(label);
}

class LmdbOutput final : public LmdbWriter {
 public:
  LmdbOutput(const std::string& location, std::int64_t most_records)
      : name_(storage::public_name(location)),
        key_digits_(std::max<std::size_t>(8, fmt::formatted_size("{}", most_records - 1))),
        draft_(location, {"data.mdb", "classes.txt"}) {
    MDB_env* created = nullptr;
    check(mdb_env_create(&created));
    environment_.reset(created);
    check(mdb_env_open(created, draft_.path().c_str(), MDB_NOLOCK | MDB_NOSYNC, 0666));  // the draft is ours, and syncs
  }

  void append(std::string_view record, std::string_view name) override {
    const std::size_t bytes = record.size() + kMaxKeyBytes;
    if (transaction_ && pending_bytes_ + bytes > kTransactionBytes) commit();
    if (!transaction_) begin(std::max(bytes, kTransactionBytes));
    auto text = fmt::format("{:0{}}{}{}", records_++, key_digits_, name.empty() ? "" : "_", name);
    MDB_val key{std::min(text.size(), kMaxKeyBytes), text.data()};
    MDB_val value{record.size(), const_cast<char*>(record.data())};
    check(mdb_put(transaction_.get(), database_, &key, &value, MDB_APPEND));
    pending_bytes_ += bytes;
  }

  void publish(const std::vector<std::string>& classes) override {
    if (transaction_) commit();
    environment_.reset();
    std::string lines;
    for (const std::string& name : classes) lines += name + '\n';
    if (!lines.empty()) storage::LocalFile(draft_.path() / "classes.txt", O_WRONLY | O_CREAT | O_EXCL).write(lines);
    draft_.publish();
  }

 private:
  void begin(std::size_t most_bytes) {
    // Address space only: the file grows as it fills. A record may waste a page, or as much again as its size.
    const std::size_t needed = 4 * (committed_bytes_ + most_bytes) + (std::size_t{64} << 20U);
    if (needed > map_bytes_) check(mdb_env_set_mapsize(environment_.get(), map_bytes_ = std::bit_ceil(needed)));
    MDB_txn* begun = nullptr;
    check(mdb_txn_begin(environment_.get(), nullptr, 0, &begun));
    transaction_.reset(begun);
    check(mdb_dbi_open(begun, nullptr, 0, &database_));
  }

  void commit() {
    check(mdb_txn_commit(transaction_.release()));
    committed_bytes_ += std::exchange(pending_bytes_, 0);
    // Lets the disk work beside us, so that the final sync has little left to do. It is only a hint.
    mdb_filehandle_t file = -1;
    check(mdb_env_get_fd(environment_.get(), &file));
    sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
  }

  void check(int error) const {
    if (error != 0) throw std::runtime_error(fmt::format("{}: cannot write: {}", name_, mdb_strerror(error)));
  }

  std::string name_;
  std::size_t key_digits_;
  OutputDraft draft_;
  std::unique_ptr<MDB_env, void (*)(MDB_env*)> environment_{nullptr, mdb_env_close};
  std::unique_ptr<MDB_txn, void (*)(MDB_txn*)> transaction_{nullptr, mdb_txn_abort};
  MDB_dbi database_ = 0;
  std::int64_t records_ = 0;
  std::size_t pending_bytes_ = 0;
  std::size_t committed_bytes_ = 0;
  std::size_t map_bytes_ = 0;
};

}  // namespace

std::unique_ptr<LmdbWriter> create_lmdb(const std::string& location, std::int64_t most_records) {
  return std::make_unique<LmdbOutput>(location, most_records);
}

void write_lmdb(const Dataset& data, const std::string& location) {
  const auto shape = record_shape(data, location);
  const auto writer = create_lmdb(location, data.size());
  const auto& image = data.fields().front();
  const auto image_bytes = image.sample_bytes();
  std::string record;
  for_each_batch(data, 1, [&](const Batch& batch) {
    for (std::int64_t row = 0; row < batch.size(); ++row) {
      const auto values = batch.field(0).subspan(row * image_bytes, image_bytes);
      serialize_datum(shape, image.type, values, label_of(data, batch, row), record);
      writer->append(record);
    }
  });
  writer->publish();
}

}  // namespace windlass
