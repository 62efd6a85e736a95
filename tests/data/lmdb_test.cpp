#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "base/random.hpp"
#include "data/batch.hpp"
#include "data/lmdb_file.hpp"
#include "data/writers.hpp"
#include "forked_host.hpp"
#include "helpers.hpp"

namespace windlass::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;

/// The start of a Datum with one channel.
std::string header(char height, char width) { return "\x08\x01\x10"s + height + '\x18' + width; }

std::string byte_datum(char height, char width) {
  const auto count = static_cast<char>(height * width);
  return header(height, width) + '\x22' + count + std::string(count, 'x');
}

/// Why reading an LMDB of a good record and then `second` is refused.
std::string refusal_of(const std::string& second) {
  const ScratchFolder folder;
  put_records(folder / "db", {{{"first", byte_datum(2, 3)}, {"second", second}}});
  return refusal([&] { values(*open({folder / "db"}), 0); });
}

TEST(Lmdb, ReadsFoldersAndSingleFilesThatPythonWrote) {
  for (const auto& [name, type] : {std::pair{"bytes_lmdb", ElementType::u8}, {"floats.mdb", ElementType::f32}}) {
    const auto data = open({fixture(name)}, {"image", "class"});
    EXPECT_THAT(data->fields(), ElementsAre(Field{"image", {1, 2, 3}, type}, Field{"class", {}, ElementType::f32}));
    EXPECT_THAT(values(*data, 0), ElementsAreArray(count_to(30)));
    EXPECT_THAT(values(*data, 1), ElementsAre(0, 7, 300, -1, 2));
    EXPECT_EQ(data->locate(3), fixture(name) + ": key \"00000003\"");
    EXPECT_THAT(values(*open({fixture(name)}, {"image"}), 0, {4}), ElementsAre(24, 25, 26, 27, 28, 29));
  }
}

RC_GTEST_PROP(Lmdb, ListsTheSameRecordsAsLiblmdbAfterAnyEdits, (std::uint64_t seed)) {
  const ScratchFolder folder;
  const RandomKey random{seed};
  std::uint64_t draws = 0;
  std::vector<Records> steps(1 + random.below(3, ++draws));
  for (auto& records : steps) {
    records.resize(random.below(300, ++draws));
    for (auto& [key, value] : records) {  // long keys make deep trees, and long values get pages of their own
      const auto number = random.below(400, ++draws);
      key = std::to_string(number) + std::string(number, 'k');
      const bool deletes = random.below(4, ++draws) == 0;
      value = std::string(deletes ? 0 : random.below(6000, ++draws), static_cast<char>(number));
    }
  }
  put_records(folder / "db", steps);

  const LmdbFile file(folder / "db");
  std::vector<std::uint64_t> places(file.size());
  file.index(places);
  Records found;
  for (const auto place : places) found.emplace_back(file.record_at(place).key, file.record_at(place).value);
  RC_ASSERT(found == get_records(folder / "db"));
}

TEST(Lmdb, AcceptsPackedFloatsAndUnknownFields) {
  const ScratchFolder folder;
  put_records(folder / "db", {{{"a", header(1, 2) + "\x7a\x02no\x32\x08\0\0\x80\x3f\0\0\0\xc0\x78\x05"s}}});
  EXPECT_THAT(values(*open({folder / "db"}), 0), ElementsAre(1, -2));
}

TEST(Lmdb, EveryKeyReachesExactlyOneWorkerOfAHost) {
  const ScratchFolder folder;
  write_lmdb(Synthetic(3000), folder / "db");
  for (const auto sharding : {Sharding::shuffle, Sharding::round_robin}) {
    const auto results = on_forked_host(3, [&](HostGroup& host, WorkerPlace worker) {
      const auto data = open_dataset({{folder / "db"}}, host);
      const auto schedule = Schedule::training(*data, sharding, 1, 3000, worker);
      Batch batch(*data, schedule.largest_batch());
      batch.load(schedule, 0);
      Numbers seen;
      for (std::int64_t i = 0; i < batch.size(); ++i) seen.push_back(static_cast<std::int64_t>(batch.floats(0)[i * 6]));
      return seen;
    });
    Numbers all;
    for (const auto& seen : results) all.insert(all.end(), seen.begin(), seen.end());
    EXPECT_EQ(sorted(all), count_to(3000));
  }
}

TEST(Lmdb, AllWorkersOfAHostGetTheErrorThatIndexingFinds) {
  const ScratchFolder folder;
  put_records(folder / "db", {{{"a", byte_datum(2, 3)}, {"odd", byte_datum(9, 9)}}});
  const auto results = on_forked_host(3, [&](HostGroup& host, WorkerPlace) {
    return Numbers{refusal([&] { open_dataset({{folder / "db"}}, host); }).find("key \"odd\"") != std::string::npos};
  });
  EXPECT_THAT(results, Each(ElementsAre(1)));
}

TEST(Lmdb, AnUnprivilegedUserReadsAnUnwritableFolder) {
  using std::filesystem::perms;
  const ScratchFolder folder;
  put_records(folder / "db", {{{"a", byte_datum(1, 1)}}});
  permissions(folder.path(), perms{0755});
  permissions(folder / "db/data.mdb", perms{0444});
  permissions(folder / "db/lock.mdb", perms::none);
  permissions(folder / "db", perms{0555});
  const auto results = on_forked_host(1, [&](HostGroup& host, WorkerPlace) {
    constexpr uid_t kNobody = 65534;
    if (geteuid() == 0 && setuid(kNobody) != 0) return Numbers{};
    expect(access((folder / "db").c_str(), W_OK) != 0, "the folder is writable");
    return Numbers{static_cast<std::int64_t>(values(*open_dataset({{folder / "db"}}, host), 0).front())};
  });
  permissions(folder / "db", perms::owner_all);
  if (results.front().empty()) GTEST_SKIP() << "this root cannot become another user";
  EXPECT_THAT(results.front(), ElementsAre('x'));
}

TEST(Lmdb, RefusesABadRecordWithItsKey) {
  const auto names_key_and = [](const char* cause) { return AllOf(HasSubstr("db: key \"second\""), HasSubstr(cause)); };
  EXPECT_THAT(refusal_of(byte_datum(3, 2)), names_key_and("of shape 1x3x2, but the first record holds"));
  EXPECT_THAT(refusal_of(header(2, 3) + "\x22\x01x"), names_key_and("holds 1 uint8 values"));
  EXPECT_THAT(refusal_of(header(2, 3) + "\x32\x18" + std::string(24, 'x')), names_key_and("holds 6 float32 values"));
  EXPECT_THAT(refusal_of(byte_datum(2, 3) + "\x38\x01"), names_key_and("neither a JPEG nor a PNG"));
  EXPECT_THAT(refusal_of(header(2, 3) + "\x22\x7fxx"), names_key_and("is not a Caffe Datum"));
}

TEST(Lmdb, RefusesWhatHasNoUsableFirstRecord) {
  const auto refusal_for = [](const Records& records, const std::vector<std::string>& fields = {}) {
    const ScratchFolder folder;
    put_records(folder / "db", {records});
    return refusal([&] { open({folder / "db"}, fields); });
  };
  EXPECT_THAT(refusal_for({}), HasSubstr("db: holds no samples"));
  EXPECT_THAT(refusal_for({{"a", header(2, 3) + "\x22\x01x"}}), HasSubstr("has the shape 1x2x3 but holds 1 values"));
  EXPECT_THAT(refusal_for({{"a", "\x22\x01x"}}), HasSubstr("has samples of shape 0x0x0"));
  EXPECT_THAT(refusal_for({{"a", byte_datum(1, 1)}}, {"a", "b", "c"}), HasSubstr("has only images and labels"));
}

TEST(Lmdb, TruncationIsFoundOnOpeningAndDamageNeverCrashes) {
  const ScratchFolder folder;
  write_lmdb(Synthetic(400, {1, 4, 4}, ElementType::u8), folder / "small");
  write_lmdb(Synthetic(3, {1, 80, 80}, ElementType::u8), folder / "large");
  for (const auto* name : {"small/data.mdb", "large/data.mdb"}) {
    const auto good = contents(folder / name);
    for (std::size_t size = 20; size < good.size() - 4096; size += 1500) {
      const auto file = folder.write("cut.mdb", good.substr(0, size));
      EXPECT_THAT(refusal([&] { open({file}); }), HasSubstr("cut.mdb: the LMDB is truncated")) << size;
    }
    int refused = 0;
    for (std::uint64_t trial = 0; trial < 500; ++trial) {
      const RandomKey random{trial};
      auto bytes = good;
      for (std::uint64_t page = 0; page < bytes.size(); page += 4096) {  // headers lie at the ends of pages
        const auto place = (random.below(200, page) + 4096 - 50) % 4096;
        if (random.below(3, page + 1) == 0) bytes[page + place] = static_cast<char>(random.draw(page + 2));
      }
      const auto file = folder.write("bad.mdb", bytes);
      const auto message = refusal([&] { values(*open({file}), 0); });
      if (message == refusal([] {})) continue;  // LMDB has no checksums, so a changed pixel passes
      EXPECT_THAT(message, HasSubstr("bad.mdb: "));
      ++refused;
    }
    EXPECT_GT(refused, 50);
  }
}

}  // namespace
}  // namespace windlass::testing
