#include "data/convert.hpp"

#include <sys/resource.h>
#include <zlib.h>

#include <csignal>

#include "helpers.hpp"
#include "storage/storage.hpp"

namespace windlass::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string idx(char type, const std::vector<char>& extents, const std::string& payload) {
  auto bytes = "\0\0"s + type + static_cast<char>(extents.size());
  for (const char extent : extents) bytes += "\0\0\0"s + extent;
  return bytes + payload;
}

std::string cifar_record(const std::string& labels) {
  return labels + std::string(1024, 'r') + std::string(1024, 'g') + std::string(1024, 'b');
}

class Convert : public ::testing::Test {
 protected:
  std::string gzipped(const std::string& bytes) const {
    gzFile file = gzopen((in / "scratch.gz").c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return contents(in / "scratch.gz");
  }

  Conversion from_idx(const std::string& image_bytes, const std::string& label_bytes, const char* name = "db") const {
    return {{in.write("images", image_bytes)}, in.write("labels", label_bytes), out / name};
  }

  static std::unique_ptr<Dataset> result_of(const Conversion& job) {
    convert(job);
    return open({job.out});
  }

  /// Also checks that nothing is left behind.
  std::string refusal_of(const Conversion& job) const {
    auto message = refusal([&] { convert(job); });
    EXPECT_THAT(storage::list(out.path().native()), IsEmpty());
    return message;
  }

  ScratchFolder in;
  ScratchFolder out;
  std::string images = idx(8, {2, 1, 3}, "\1\2\3\4\5\xff");
  std::string labels = idx(8, {2}, "\x09\x02");
};

TEST_F(Convert, IdxPlainOrGzippedBecomesEitherFormat) {
  const auto check = [](const Conversion& job) {
    const auto data = result_of(job);
    EXPECT_THAT(data->fields(), ElementsAre(Field{"data", {1, 1, 3}, ElementType::u8}, Field{"label"}));
    EXPECT_THAT(values(*data, 0), ElementsAre(1, 2, 3, 4, 5, 255));
    EXPECT_THAT(values(*data, 1), ElementsAre(9, 2));
  };
  check(from_idx(images, gzipped(labels), "db/"));
  check(from_idx(gzipped(images), labels, "a.h5"));
}

TEST_F(Convert, WiderIdxTypesAreBigEndian) {
  const auto data = result_of(from_idx(idx(13, {2}, "\x3f\x80\0\0\xc0\0\0\0"s), idx(11, {2}, "\x01\x02\xff\xfe")));
  EXPECT_THAT(values(*data, 0), ElementsAre(1, -2));
  EXPECT_THAT(values(*data, 1), ElementsAre(258, -2));
}

TEST_F(Convert, BadIdxIsRefused) {
  auto wrong_checksum = gzipped(images);
  ++wrong_checksum[wrong_checksum.size() - 6];
  EXPECT_THAT(refusal_of(from_idx(wrong_checksum, labels)), HasSubstr("images: the file is damaged"));
  EXPECT_THAT(refusal_of(from_idx(gzipped(images).substr(0, 20), labels)), HasSubstr("images: the file is truncated"));
  EXPECT_THAT(refusal_of(from_idx(images.substr(0, 20), labels, "a.h5")), HasSubstr("images: the file is truncated"));
  EXPECT_THAT(refusal_of(from_idx(images + "x", labels)), HasSubstr("holds more than the 2 rows"));
  EXPECT_THAT(refusal_of(from_idx(images, idx(8, {1}, "x"))), HasSubstr("holds 2 images but"));
  EXPECT_THAT(refusal_of(from_idx(labels, images)), HasSubstr("swapped"));
  EXPECT_THAT(refusal_of(from_idx("some text", labels)), HasSubstr("images: is not an IDX file"));
  EXPECT_THAT(refusal_of(from_idx("\0\0\x08\x03"s + std::string(12, '\xff'), labels)), HasSubstr("2^32 values"));
}

TEST_F(Convert, CifarBatchesAreJoinedAndCifar100GivesFineLabels) {
  in.write("batch_1.bin", cifar_record("\3") + cifar_record("\1"));
  in.write("batch_2.bin", cifar_record("\x09"));
  const auto ten = result_of({{in / "batch_*.bin"}, "", out / "ten"});
  EXPECT_EQ(ten->fields().front(), (Field{"data", {3, 32, 32}, ElementType::u8}));
  EXPECT_THAT(values(*ten, 1), ElementsAre(3, 1, 9));

  const auto hundred = result_of({{in.write("train.bin", cifar_record("\2\x63"))}, "", out / "hundred.h5"});
  EXPECT_THAT(values(*hundred, 1), ElementsAre(99));
  const auto pixels = cifar_record("");
  EXPECT_THAT(values(*hundred, 0), ::testing::ElementsAreArray(pixels));
  EXPECT_EQ(values(*ten, 0, {2}), values(*hundred, 0));
}

TEST_F(Convert, BadCifarIsRefused) {
  const std::string ten = in.write("ten.bin", cifar_record("\3"));
  EXPECT_THAT(refusal_of({{in.write("cut.bin", cifar_record(""))}, "", out / "db"}),
              HasSubstr("cut.bin: is truncated"));
  EXPECT_THAT(refusal_of({{ten, in.write("b.bin", cifar_record("\2\x63"))}, "", out / "db"}), HasSubstr("CIFAR-100"));
}

TEST_F(Convert, ThroughHdf5AndBackGivesProtobufsOwnBytes) {
  std::filesystem::create_directory(in / "floats");
  std::filesystem::copy(fixture("floats.mdb"), in / "floats/data.mdb");
  for (const std::filesystem::path original : {fixture("bytes_lmdb"), (in / "floats").string()}) {
    const std::string name = out / original.filename();
    EXPECT_EQ(convert({{original}, "", name + ".h5", {.chunk_rows = 2, .gzip_level = 4}}), 5);
    EXPECT_EQ(convert({{name + ".h5"}, "", name}), 5);
    EXPECT_EQ(get_records(name), get_records(original));
  }
}

TEST_F(Convert, StreamsManyBatchesUpToALimit) {
  write_lmdb(Synthetic(5000, {1, 40, 50}, ElementType::u8), in / "db");
  const auto data = result_of({{in / "db"}, "", out / "a.h5", {.chunk_rows = 100}, 4321});
  EXPECT_EQ(data->size(), 4321);
  const Numbers probes{0, 2099, 2100, 4320};
  EXPECT_EQ(values(*data, 0, probes), values(Synthetic(5000, {1, 40, 50}, ElementType::u8), 0, probes));
}

TEST_F(Convert, NeverOverwrites) {
  for (const auto* name : {"db", "a.h5"}) {
    out.write(name, "precious");
    EXPECT_THAT(refusal([&] { convert(from_idx(images, labels, name)); }), HasSubstr("already exists"));
    EXPECT_EQ(contents(out / name), "precious");
  }
}

TEST_F(Convert, RunningOutOfRoomIsAnErrorAndLeavesNothing) {
  const auto convert_within = [](rlim_t bytes, const Conversion& job) {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit room{bytes, bytes};
    setrlimit(RLIMIT_FSIZE, &room);
    try {
      convert(job);
    } catch (const std::runtime_error& error) {
      std::fputs(error.what(), stderr);
      std::exit(1);  // HDF5's own clean-up must survive too
    }
  };
  const std::vector<std::string> sample{"data/fashion-mnist/test.h5"};
  for (const Conversion& job : {Conversion{sample, "", out / "db"}, Conversion{sample, "", out / "a.h5"},
                                Conversion{sample, "", out / "a.h5", {.chunk_rows = 5, .gzip_level = 1}}}) {
    for (const rlim_t bytes : {1000, 10'000, 200'000}) {
      EXPECT_EXIT(convert_within(bytes, job), ::testing::ExitedWithCode(1), "(db|a.h5): cannot write") << bytes;
      EXPECT_THAT(storage::list(out.path().native()), IsEmpty());
    }
  }
}

TEST_F(Convert, RefusesWhatADatumCannotHold) {
  const auto halves = idx(13, {2}, "\0\0\0\0\x3f\0\0\0"s);
  EXPECT_THAT(refusal_of(from_idx(images, halves)), HasSubstr("labels: row 1: LMDB needs labels that are whole"));
  EXPECT_THAT(refusal_of(from_idx(images, idx(8, {2, 2}, "abcd"))), HasSubstr("has one label"));
  EXPECT_THAT(refusal_of(from_idx(idx(8, {2, 1, 1, 1, 1}, "ab"), labels)), HasSubstr("at most 3 dimensions"));
  EXPECT_THAT(refusal_of({{fixture("bytes_lmdb")}, "", out / "db", {.gzip_level = 1}}), HasSubstr("only HDF5 has"));
}

}  // namespace
}  // namespace windlass::testing
