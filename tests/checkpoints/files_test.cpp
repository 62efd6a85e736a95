#include <gmock/gmock.h>
#include <hdf5.h>
#include <rapidcheck/gtest.h>

#include <cstring>
#include <limits>
#include <map>
#include <numeric>

#include "base/not_finite.hpp"
#include "checkpoint/checkpoint.hpp"
#include "checkpoint/checksum.hpp"
#include "checkpoint/publishing.hpp"
#include "storage/storage.hpp"
#include "support/scratch_folder.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr RowType kPair{.width = 2, .doubles = true};
using Table = std::map<std::uint64_t, std::array<double, 2>>;

void add_table(Part& part, const Table& table) {
  part.rows("table", kPair, std::ssize(table), [&table](const RowVisitor& visit) {
    for (const auto& [key, row] : table) visit({&key, 1}, std::as_bytes(std::span(row)));
  });
}

Table read_table(const SavedState& state) {
  Table table;
  state.read_rows("table", kPair, [&](auto keys, auto rows) {
    for (std::size_t i = 0; i < keys.size(); ++i)
      std::memcpy(table[keys[i]].data(), &rows[i * kPair.bytes()], kPair.bytes());
  });
  return table;
}

void publish_parts(const std::string& folder, const std::vector<Part>& parts) {
  std::vector<int> owners(parts.size());
  std::iota(owners.begin(), owners.end(), 0);
  for (const int owner : owners) {
    EXPECT_FALSE(all_handed_in(folder, owners));
    hand_in(parts[owner], folder, owner);
  }
  EXPECT_TRUE(all_handed_in(folder, owners));
  EXPECT_FALSE(is_checkpoint(folder));
  publish(folder, {.position = {.step = 3, .next_batches = std::vector<std::int64_t>(parts.size())},
                   .definition = {{"seed", "1"}},
                   .files = read_receipts(folder, owners)});
}

RC_GTEST_PROP(CheckpointFiles, AnyRangeReadsBackWhoeverOwnedIt, ()) {
  const ScratchFolder folder;
  const int owners = *rc::gen::inRange(1, 4);
  std::vector<float> values(*rc::gen::inRange(1, 3000));
  std::iota(values.begin(), values.end(), 0.5F);
  const auto original = values;
  const auto size = std::ssize(values);
  std::vector<Part> parts(owners);
  for (std::int64_t first = 0, count = 0; first < size; first += count) {
    count = *rc::gen::resize(100, rc::gen::inRange<std::int64_t>(0, size - first + 1));
    parts[*rc::gen::inRange(0, owners)].piece("array", size, first, std::span(values).subspan(first, count));
  }
  Table whole;
  std::vector<Table> shards(owners);
  for (const auto key : *rc::gen::arbitrary<std::vector<std::uint64_t>>()) {
    whole[key] = shards[key % owners][key] = {static_cast<double>(key), -1};
  }
  for (int owner = 0; owner < owners; ++owner) add_table(parts[owner], shards[owner]);

  std::vector<std::vector<std::byte>> rooms;
  if (*rc::gen::arbitrary<bool>()) {
    for (Part& part : parts) part.copy_into(rooms.emplace_back(part.bytes()));
    std::ranges::fill(values, 0);
    for (Table& shard : shards) shard.clear();
  }
  publish_parts(folder.path(), parts);

  const Checkpoint checkpoint = Checkpoint::open(folder.path());
  const auto first = *rc::gen::inRange<std::int64_t>(0, size);
  std::vector<float> read(*rc::gen::resize(100, rc::gen::inRange<std::int64_t>(0, size - first + 1)));
  checkpoint.read("array", first, read);
  RC_ASSERT(std::equal(read.begin(), read.end(), original.begin() + first));
  RC_ASSERT(read_table(checkpoint) == whole);
  RC_ASSERT(checkpoint.size("table") == std::ssize(whole));
}

class CheckpointFile : public ::testing::Test {
 protected:
  CheckpointFile() {
    std::vector<Part> parts{Part(0), Part(1)};
    parts[0].piece("array", 4, 2, std::span(kValues).last(2));
    parts[0].piece("array", 4, 0, std::span(kValues).first(1));
    parts[1].piece("array", 4, 1, std::span(kValues).subspan(1, 1));
    parts[0].own_copy("own", std::span(kValues).first(2), 3);
    parts[1].own_copy("own", std::span(kValues).last(2), 1);
    add_table(parts[0], table_);
    publish_parts(folder_.path(), parts);
  }

  static constexpr std::array<float, 4> kValues{1, 2, 5, 6};
  Table table_{{7, {1, 2}}, {std::numeric_limits<std::uint64_t>::max(), {3, 4}}};
  ScratchFolder folder_;
};

template <typename T>
std::vector<T> read_with_hdf5(const std::string& path, const char* name, hid_t type) {
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
  std::vector<T> values(H5Dget_storage_size(dataset) / sizeof(T));
  EXPECT_GE(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), 0);
  H5Dclose(dataset);
  H5Fclose(file);
  return values;
}

TEST_F(CheckpointFile, IsPlainHdf5) {
  const std::string part = folder_ / "part-00000.h5";
  EXPECT_THAT(read_with_hdf5<float>(part, "array/values", H5T_NATIVE_FLOAT), ElementsAre(5, 6, 1));
  EXPECT_THAT(read_with_hdf5<std::int64_t>(part, "array/ranges", H5T_NATIVE_INT64), ElementsAre(2, 4, 0, 1));
  EXPECT_THAT(read_with_hdf5<float>(part, "own/copy", H5T_NATIVE_FLOAT), ElementsAre(1, 2));
  EXPECT_THAT(read_with_hdf5<std::uint64_t>(part, "table/keys", H5T_NATIVE_UINT64), ElementsAre(7, ~0ULL));
  EXPECT_THAT(read_with_hdf5<double>(part, "table/rows", H5T_NATIVE_DOUBLE), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(storage::list(folder_.path().string()), ElementsAre("checkpoint.json", "part-00000.h5", "part-00001.h5"));
}

TEST_F(CheckpointFile, GivesAWorkerItsOwnCopyOrElseTheWeightedMean) {
  const auto own_of = [&](int worker, int workers) {
    Checkpoint checkpoint(folder_.path());
    checkpoint.read_as_worker(worker, workers);
    std::vector<float> values(2);
    checkpoint.read_own("own", values);
    return values;
  };
  EXPECT_THAT(own_of(1, 2), ElementsAre(5, 6));
  EXPECT_THAT(own_of(1, 3), ElementsAre(2, 3));
}

TEST_F(CheckpointFile, RefusesWhatItDoesNotHold) {
  const Checkpoint checkpoint(folder_.path());
  std::vector<float> values(5);
  EXPECT_THAT([&] { checkpoint.read("array", 0, values); }, ThrowsMessage<InputError>(HasSubstr("has 4 values")));
  EXPECT_THAT([&] { checkpoint.read("other", 0, values); }, ThrowsMessage<InputError>(HasSubstr("'other' is not in")));
  EXPECT_THAT([&] { checkpoint.read_rows("table", {2, false}, {}); },
              ThrowsMessage<InputError>(HasSubstr("is not a table of 2 floats")));
}

TEST_F(CheckpointFile, IsNamedWhereverItIsCutOrChanged) {
  for (const std::string name : {"checkpoint.json", "part-00001.h5"}) {
    const std::string whole = storage::read_file((folder_ / name).string(), 1U << 20U);
    for (std::size_t at = 0; at + 1 < whole.size(); at += name.ends_with("json") ? 3 : 101) {
      std::string changed = whole;
      changed[at] ^= 4;
      for (const std::string& damaged : {changed, whole.substr(0, at)}) {
        folder_.write(name, damaged);
        ASSERT_THAT([&] { Checkpoint::open(folder_.path()); }, ThrowsMessage<InputError>(HasSubstr(name))) << at;
      }
    }
    folder_.write(name, whole);
  }
}

TEST_F(CheckpointFile, OfALaterFormatIsRefusedAndNotPassedOver) {
  const auto seal = [](const std::string& text) { return text + R"(,"xxh3":")" + checksum_of(text) + "\"}\n"; };
  const ScratchFolder run;
  storage::make_folder(checkpoints_folder(run.path()));
  std::filesystem::copy(folder_.path(), checkpoint_folder(run.path(), 3));
  storage::write_file(checkpoint_folder(run.path(), 4) + "/checkpoint.json", seal(R"({"format":2)"));
  EXPECT_THAT([&] { Checkpoint::open(run.path()); }, ThrowsMessage<InputError>(HasSubstr("has format 2")));

  folder_.write("checkpoint.json", seal(R"({"format":1,"step":)" + std::string(100000, '[')));
  EXPECT_THAT([&] { Checkpoint::open(folder_.path()); }, ThrowsMessage<InputError>(HasSubstr("nested too deeply")));
}

TEST(CheckpointFiles, NeverHoldAValueThatIsNotFinite) {
  const ScratchFolder folder;
  const std::array<float, 2> values{1, std::numeric_limits<float>::infinity()};
  const Table table{{1, {0, std::numeric_limits<double>::quiet_NaN()}}};
  std::vector<Part> parts(2);
  parts[0].piece("array", 2, 0, values);
  add_table(parts[1], table);
  for (const Part& part : parts) EXPECT_THROW(hand_in(part, folder.path(), 0), NotFinite);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(CheckpointFiles, ChecksumIsXxh3) { EXPECT_EQ(checksum_of(""), "2d06800538d394c2"); }

}  // namespace
}  // namespace windlass::testing
