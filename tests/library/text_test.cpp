#include <fmt/format.h>
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <zlib.h>

#include <cmath>
#include <fstream>
#include <numeric>

#include "data/forked_host.hpp"
#include "data/sparse_text.hpp"
#include "storage/storage.hpp"
#include "support/scratch_folder.hpp"
#include "windlass/error.hpp"

namespace windlass::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::string write_gzip(const ScratchFolder& folder, const std::string& name, const std::vector<std::string>& members) {
  for (const std::string& member : members) {
    gzFile file = gzopen((folder / name).c_str(), "ab");
    gzwrite(file, member.data(), member.size());
    gzclose(file);
  }
  return folder / name;
}

SparseRows rows_at(const std::vector<std::string>& locations, RowFormat format = RowFormat::automatic) {
  const auto host = solitary_host_group();
  const SparseText text(locations, format, *host);
  SparseRows rows;
  text.read(Range{0, text.size()}, rows);
  return rows;
}

SparseRows rows_in(const std::string& text, RowFormat format = RowFormat::automatic) {
  const ScratchFolder folder;
  return rows_at({folder.write("rows.txt", text)}, format);
}

/// One spelling for all rows that are equal.
std::string spelled(const SparseRows& rows) {
  std::string text;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    text += fmt::format("{}", rows.labels[row]);
    for (auto i = rows.starts[row]; i < rows.starts[row + 1]; ++i) {
      text += fmt::format(" {}:{}", rows.keys[i], rows.values[i]);
    }
    text += '\n';
  }
  return text;
}

void expect_refusal(const std::string& text, RowFormat format, const std::string& message) {
  EXPECT_THAT([&] { rows_in(text, format); }, ThrowsMessage<InputError>(HasSubstr(message))) << text;
}

const std::string kClean = "1 7:0.5 0:2 3:1\n-1\n0 18446744073709551615:-1e-05\n";

TEST(SparseText, ReadsLibsvmAsPeopleWriteIt) {
  for (const std::string& text : {
           kClean,
           "1 7:0.5 0:2 3:1\r\n-1\r\n0 18446744073709551615:-1e-05\r\n"s,
           "1 7:0.5 0:2 3:1\r-1\r0 18446744073709551615:-1e-05\r"s,
           "1 7:0.5 0:2 3:1\r\r\n-1\n0 18446744073709551615:-1e-05"s,
           "\xef\xbb\xbf" + kClean,
           "\n \t\n# 9:9\n+1\tqid:12\t7:.5  00:+2.0 3:1 # 4:4\n\n  -1.0 qid:3#\n0 18446744073709551615:-1E-5#c\n\n"s,
       }) {
    EXPECT_EQ(spelled(rows_in(text)), kClean) << text;
  }
}

TEST(SparseText, GivesAFeatureOneKeyInEveryFormat) {
  const std::string libsvm = "1 1:1 3:1\n0 2:1\n1\n";
  EXPECT_EQ(spelled(rows_in("1 0 2\n0\t1 # 5\n1\n")), libsvm);
  EXPECT_EQ(spelled(rows_in("1 1 0 1\n0 0 1 0\n1 0 0 0\n")), libsvm);
  EXPECT_EQ(spelled(rows_in("1 0.5 -2\n")), "1 1:0.5 2:-2\n");
}

TEST(SparseText, AsksWhetherWholeNumbersAreIndicesOrValues) {
  const std::string text = "1 3 5\n0 2 9\n";
  expect_refusal(text, RowFormat::automatic, "give --format dummy or --format dense");
  EXPECT_EQ(spelled(rows_in(text, RowFormat::dummy)), "1 4:1 6:1\n0 3:1 10:1\n");
  EXPECT_EQ(spelled(rows_in(text, RowFormat::dense)), "1 1:3 2:5\n0 1:2 2:9\n");
}

TEST(SparseText, ReadsRowsWithoutLabelsAndValuesTooSmallForAFloat) {
  EXPECT_EQ(spelled(rows_in("4:1e-60 5:2\n")), "nan 4:0 5:2\n");
}

TEST(SparseText, NamesTheLineAndTheWordThatAreBroken) {
  const auto third_line = [](const std::string& line) { return "1 1:1\r\n# comment\r\n" + line + "\r\n0 2:2\r\n"; };
  for (const std::string word : {"3:", "3:x", "3:1.5.2", "3:nan", "3:inf", "3:1e39", "3:1:1", "3:--1", "3:0x10"}) {
    expect_refusal(third_line("1 " + word + " 100:1 200:1 300:1"), RowFormat::automatic,
                   "rows.txt:3: \"" + word + "\" has no finite number for its value");
  }
  for (const std::string word : {":1", "-3:1", "x:1", "18446744073709551616:1", "qid:1"}) {
    expect_refusal(third_line("1 5:1 " + word + " 100:1 200:1 300:1"), RowFormat::automatic,
                   "rows.txt:3: \"" + word + "\" does not start with an index");
  }
  expect_refusal(third_line("1 3.0:1"), RowFormat::automatic, "rows.txt:3: \"3.0:1\" is not index:value");
  expect_refusal(third_line("1 3"), RowFormat::automatic, "rows.txt:3: \"3\" is not index:value");
  expect_refusal(third_line("1,2 3:1"), RowFormat::automatic, "separated by spaces or tabs");
  expect_refusal("label clicks\n1 2.5\n", RowFormat::automatic, "rows.txt:1: \"label\" is not a number");
  expect_refusal("1 2\r\r0 3:1\r", RowFormat::dummy, "rows.txt:3: \"3:1\" is not an index alone");
  expect_refusal("1 0.5 1\n\n0 2\n", RowFormat::automatic, "rows.txt:3: this row of dense text has 1 values");
}

TEST(SparseText, RefusesWhatHoldsNoRows) {
  expect_refusal("", RowFormat::automatic, "rows.txt: there are no rows");
  expect_refusal("# only this\n\n", RowFormat::libsvm, "rows.txt: there are no rows");
  expect_refusal("\xff\xfe"s + "1\0\n\0"s, RowFormat::automatic, "save UTF-16 as UTF-8");
  const ScratchFolder folder;
  EXPECT_THAT([&] { rows_at({folder.path()}); }, ThrowsMessage<InputError>(HasSubstr("is a folder")));
  EXPECT_THAT([&] { rows_at({folder / "*.txt"}); }, ThrowsMessage<InputError>(HasSubstr("no such file")));
  EXPECT_THAT([&] { rows_at({"/dev/null"}); }, ThrowsMessage<InputError>(HasSubstr("is a pipe or a device")));
}

TEST(SparseText, JoinsPlainAndZippedFilesAndCountsLinesInEach) {
  const ScratchFolder folder;
  folder.write("part-0", "1 1:1");
  write_gzip(folder, "part-1", {"\xef\xbb\xbf# title\n0 2", ":2\n"});
  folder.write("part-2", "");
  write_gzip(folder, "part-3", {""});
  write_gzip(folder, "part-4", {"\n1 3:3\n"});
  const auto sums = on_forked_host(3, [&](HostGroup& host, WorkerPlace) -> std::vector<std::int64_t> {
    const SparseText text({folder / "part-*"}, RowFormat::automatic, host);
    SparseRows rows;
    text.read(std::vector<std::int64_t>{2, 0, 1, 2}, rows);
    return {spelled(rows) == "1 3:3\n1 1:1\n0 2:2\n1 3:3\n", text.locate(1).ends_with("part-1:2"),
            text.locate(2).ends_with("part-4:2")};
  });
  EXPECT_THAT(sums, ::testing::Each(ElementsAre(1, 1, 1)));
}

TEST(SparseText, RefusesDamagedGzipAndLeavesNoTemporaryFile) {
  const ScratchFolder folder;
  const ScratchFolder temporary;
  const std::string good = write_gzip(folder, "good.gz", {kClean});
  const std::string bytes = storage::read_file(good, 1000);
  std::string flipped = bytes;
  flipped[flipped.size() - 6] ^= 1;
  const std::string usual = std::filesystem::temp_directory_path();
  setenv("TMPDIR", temporary.path().c_str(), 1);
  EXPECT_EQ(spelled(rows_at({good})), kClean);
  for (const std::string& damaged : {bytes.substr(0, bytes.size() - 1), bytes.substr(0, 20), flipped}) {
    EXPECT_THAT([&] { rows_at({folder.write("bad.gz", damaged)}); },
                ThrowsMessage<InputError>(HasSubstr("bad.gz: the gzip file is damaged: ")));
  }
  setenv("TMPDIR", usual.c_str(), 1);
  EXPECT_TRUE(std::filesystem::is_empty(temporary.path()));
}

RC_GTEST_PROP(SparseText, ReadsBackAnyRows, ()) {
  SparseRows rows;
  for (int count = *rc::gen::inRange(1, 6); count > 0; --count) {
    for (int features = *rc::gen::inRange(0, 9); features > 0; --features) {
      rows.keys.push_back(*rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>()) >>
                          *rc::gen::resize(100, rc::gen::inRange(0U, 64U)));
      rows.values.push_back(*rc::gen::oneOf(rc::gen::just(1.0F), rc::gen::arbitrary<float>()));
    }
    rows.labels.push_back(*rc::gen::arbitrary<float>());
    rows.starts.push_back(rows.keys.size());
  }
  const SparseRows read = rows_in(spelled(rows));
  RC_ASSERT(read.keys == rows.keys);
  RC_ASSERT(read.values == rows.values);
  RC_ASSERT(read.labels == rows.labels);
  RC_ASSERT(read.starts == rows.starts);
}

RC_GTEST_PROP(TextFiles, ByteRangesGiveEachLineToExactlyOne, ()) {
  const ScratchFolder folder;
  std::vector<std::string> paths;
  std::vector<std::string> lines;
  for (int file = *rc::gen::inRange(1, 4); file > 0; --file) {
    const auto end = *rc::gen::element("\n"s, "\r\n"s, "\r"s);
    std::string text;
    for (const int length : *rc::gen::container<std::vector<int>>(rc::gen::inRange(0, 5))) {
      text += lines.emplace_back(length, static_cast<char>('a' + lines.size() % 26)) + end;
    }
    if (!text.empty() && !lines.back().empty() && *rc::gen::arbitrary<bool>()) text.resize(text.size() - end.size());
    paths.push_back(folder.write(std::to_string(file), text));
  }
  const TextFiles files(paths, *solitary_host_group());
  const int parts = *rc::gen::resize(100, rc::gen::inRange(1, 40));
  std::vector<std::string> visited;
  for (int part = 0; part < parts; ++part) {
    files.for_each_line(even_part(files.bytes(), parts, part),
                        [&](std::string_view line, std::int64_t) { visited.emplace_back(line); });
  }
  RC_ASSERT(visited == lines);
}

}  // namespace
}  // namespace windlass::testing
