// The program itself, with its input and its results in a store.

#include <fmt/format.h>

#include <csignal>
#include <future>
#include <set>

#include "fixture.hpp"
#include "storage/storage.hpp"
#include "train/program.hpp"

namespace windlass::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class StoredRuns : public WithStores<Program> {
 protected:
  std::string upload(const fs::path& local, const std::string& key) const {
    stores_->swift_client({"upload", "--object-name", key, stores_->container(), local}, folder_.path());
    return stores_->url("swift", key);
  }

  void keep_only_core_site() {
    set({{"OS_AUTH_URL", ""}, {"OS_USERNAME", ""}, {"OS_PASSWORD", ""}, {"OS_PROJECT_NAME", ""}});
    std::string properties;
    for (const auto& [name, value] : Variables{{"auth.url", std::string(Stores::kKeystone) + "/v2.0/tokens"},
                                               {"tenant", "admin"},
                                               {"username", "admin"},
                                               {"password", Stores::kKeystonePassword}}) {
      properties +=
          fmt::format("<property><name>fs.swift.service.cloud.{}</name><value>{}</value></property>\n", name, value);
    }
    stores_->environment().home().write("core-site.xml", "<configuration>\n" + properties + "</configuration>\n");
  }

  std::vector<fs::path> files_below(const fs::path& folder) const {
    std::vector<fs::path> files;
    std::error_code absent;
    for (const auto& entry : fs::recursive_directory_iterator(folder_ / folder, absent)) {
      if (entry.is_regular_file(absent)) files.push_back(entry);
    }
    return files;
  }

  void expect_no_secret(const std::string& printed, const fs::path& folder) const {
    EXPECT_EQ(stores_->secret_in(printed), std::nullopt);
    for (const auto& file : files_below(folder)) EXPECT_EQ(stores_->secret_in(contents_at(file)), std::nullopt) << file;
  }
};

TEST_F(StoredRuns, CaffeOnSparksLeNetTrainsFromSwiftAndS3) {
  const auto stock = fs::absolute("../shared/data/caffeonspark");
  if (!fs::exists(stock)) GTEST_SKIP() << "CaffeOnSpark's files are not in " << stock;
  fs::copy(fs::absolute("data/fashion-mnist/test.h5"), folder_ / "images.h5");
  succeed(1, "convert images.h5 --out lmdb");
  upload("lmdb", "mnist_lmdb");
  fs::copy(stock, folder_ / "stock");
  upload("stock", "nets");
  keep_only_core_site();

  const auto train = [&](const std::string& nets, const std::string& data, const std::string& out) {
    return succeed(
        2, fmt::format("train --solver {}/lenet_memory_solver.prototxt --data {} --val {} --iters 10 --out {}", nets,
                       data, data, out));
  };
  train("stock", "lmdb", "local");
  for (const std::string scheme : {"swift", "s3"}) {
    expect_no_secret(train(stores_->url(scheme, "nets"), stores_->url(scheme, "mnist_lmdb/"), scheme), scheme);
    EXPECT_TRUE(contents(scheme + "/model.caffemodel") == contents("local/model.caffemodel"));
  }
}

TEST_F(StoredRuns, NetsListsAndWeightsComeFromAStoreAndResultsGoThere) {
  succeed(1, "train --net conv.prototxt --iters 3 --out start");
  succeed(1, "train --net conv.prototxt --iters 10 --weights start/model.caffemodel --out local");
  folder_.write("job/solver.prototxt", R"(net: "job/net.prototxt" base_lr: 0.01 lr_policy: "fixed" max_iter: 1)");
  folder_.write("job/train.txt", "parts/train.h5\r\n");
  fs::create_directory(folder_ / "job/parts");
  for (const auto& [from, to] : Variables{{"train.h5", "parts/train.h5"},
                                          {"val.h5", "val.h5"},
                                          {"conv.prototxt", "net.prototxt"},
                                          {"start/model.caffemodel", "w"}}) {
    fs::rename(folder_ / from, folder_ / "job" / to);
  }
  const auto job = upload("job", "job");
  fs::remove_all(folder_ / "job");
  keep_only_core_site();

  const auto out = stores_->url("s3", "run");
  const auto printed = succeed(
      1,
      fmt::format("train --net {0}/net.prototxt --data {0}/train.txt --weights {0}/w --iters 10 --out {1}", job, out));
  EXPECT_TRUE(contents_at(out + "/model.caffemodel") == contents("local/model.caffemodel"));
  EXPECT_THAT(contents_at(out + "/metrics.jsonl"), HasSubstr("\"validation_samples\":101"));
  expect_no_secret(printed, storage::fetch(out));
  EXPECT_THAT(succeed(1, fmt::format("inspect --solver {0}/solver.prototxt --data {0}/parts/*.h5", job)),
              HasSubstr("classes"));
}

TEST_F(StoredRuns, ARunInAStoreResumesOnAFreshHost) {
  const auto data = upload("train.h5", "train.h5");
  const std::string train =
      fmt::format("train --net {} --data {} --val {} --threads 1 --global-batch 12 --servers 1 --keep 1 ",
                  upload("conv.prototxt", "net.prototxt"), data, data);
  succeed(3, train + "--iters 30 --out undisturbed");
  for (const std::string scheme : {"swift", "s3"}) {
    const auto out = stores_->url(scheme, scheme + " run");
    const auto on_host = [&](const std::string& host, const std::string& steps) {
      const ScratchFolder disk;
      Command job = command(train + steps + " --out");
      job.argv.push_back(out);
      job.directory = disk.path();
      job.environment["WINDLASS_CACHE"] = disk.path();
      job = on_ranks(3, job);
      job.argv.insert(job.argv.begin(), {"unshare", "--uts", "sh", "-c", R"(hostname "$0" && exec "$@")", host});
      const Outcome outcome = run(job);
      EXPECT_EQ(outcome.status, 0) << outcome;
      return outcome.out;
    };
    Proxy proxy(Stores::kSwiftPort, {});
    stores_->route_through(proxy);
    on_host("first", "--iters 12");
    std::string last_of_checkpoint;
    for (const Passage& passage : proxy.passages()) {
      if (passage.method == "PUT" && passage.target.find("/checkpoints/") != std::string::npos)
        last_of_checkpoint = passage.target;
    }
    EXPECT_THAT(last_of_checkpoint, ::testing::EndsWith("checkpoint.json"));

    const auto printed = on_host("second", "--iters 30");
    EXPECT_THAT(printed, HasSubstr("resuming at step 12"));
    EXPECT_TRUE(contents_at(out + "/model.caffemodel") == contents("undisturbed/model.caffemodel"));
    EXPECT_THAT(contents_at(out + "/cluster.json"), HasSubstr("second"));
    expect_no_secret(printed, storage::fetch(out));
  }
}

TEST_F(StoredRuns, UnderContiguousShardingEachCacheGetsOnlyItsFiles) {
  for (int part = 0; part < 6; ++part)
    write_hdf5(folder_ / fmt::format("part{}.h5", part), banded_images(20'000, false, part));
  for (int part = 0; part < 6; ++part) upload(fmt::format("part{}.h5", part), fmt::format("set/part{}.h5", part));
  const std::string train = "train --net linear.prototxt --sharding contiguous --iters 5 --data ";
  succeed(2, train + "part*.h5 --out local");

  Command job = command(train + stores_->url("s3", "set/*.h5") + " --out remote");
  job.argv.insert(job.argv.begin(), {"sh", "-c", R"(WINDLASS_CACHE=cache$OMPI_COMM_WORLD_RANK exec "$@")", "sh"});
  const Outcome outcome = run(on_ranks(2, job));
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(contents("remote/model.caffemodel"), contents("local/model.caffemodel"));
  const auto cached = [&](const fs::path& cache) {
    std::set<std::string> names;
    for (const auto& file : files_below(cache)) names.insert(file.stem());
    return names;
  };
  // The block of rows on the border spans two files, and the last samples identify the data.
  EXPECT_THAT(cached("cache0"), ElementsAre("part0", "part1", "part2", "part3", "part5"));
  EXPECT_THAT(cached("cache1"), ElementsAre("part2", "part3", "part4", "part5"));
}

TEST_F(StoredRuns, ADownloadSurvivesAKillAndNoSecretIsInTheListOfProcesses) {
  write_hdf5(folder_ / "large.h5", banded_images(24'000));  // two pieces
  const auto size = fs::file_size(folder_ / "large.h5");
  const auto url = upload("large.h5", "large.h5");
  Proxy proxy(Stores::kSwiftPort, [](Passage& passage) {
    if (passage.has("Range: bytes=4194304-")) passage.stall_after = 600'000;
  });
  stores_->route_through(proxy);
  set({{"WINDLASS_CACHE", folder_ / "cache"}});

  Command first = command("inspect --data " + url);
  first.argv.insert(first.argv.begin(), {"sh", "-c", R"(echo $$ >pid; exec "$@")", "sh"});
  auto killed = std::async(std::launch::async, [&] { return run(first); });
  const auto has_recorded_a_piece = [&](const fs::path& file) { return fs::file_size(file) > size; };
  while (std::ranges::none_of(files_below("cache"), has_recorded_a_piece)) {
    ASSERT_EQ(killed.wait_for(10ms), std::future_status::timeout) << killed.get();
  }
  const int process = std::stoi(contents("pid"));
  EXPECT_EQ(stores_->secret_in(contents_at(fmt::format("/proc/{}/cmdline", process))), std::nullopt);
  kill(process, SIGKILL);
  EXPECT_EQ(killed.get().status, 128 + SIGKILL);

  proxy.set_script({});
  const Outcome second = windlass(1, "inspect --data " + url);
  EXPECT_THAT(second.out, HasSubstr("24000 samples")) << second;
  EXPECT_THAT(second.err, HasSubstr("fetched " + url + ": 2.0 MB"));
  EXPECT_EQ(proxy.count([](const Passage& passage) { return passage.has("Range: bytes=0-"); }), 1);
  expect_no_secret(second.out + second.err, "cache");
}

TEST_F(StoredRuns, InspectListsALocationAndMistakesGiveOneError) {
  upload("train.h5", "set/train.h5");
  upload("val.h5", "set/deep/val.h5");
  set({{"WINDLASS_CACHE", folder_ / "cache"}});
  for (const std::string scheme : {"swift", "s3"}) {
    EXPECT_THAT(succeed(1, "inspect " + stores_->url(scheme, "set")),
                ::testing::ContainsRegex("2 files, [0-9.]+ kB, readable\n.*set/deep/val.h5"));
    EXPECT_THAT(succeed(1, "inspect " + stores_->url(scheme, "set/*.h5")), HasSubstr("1 file,"));
    expect_failure(windlass(1, "inspect " + stores_->url(scheme, "absent")), 2, "there is nothing at this location");
  }
  EXPECT_THAT(files_below("cache"), ::testing::IsEmpty());

  const std::string train = "train --net linear.prototxt --iters 1 --out run --data ";
  expect_failure(windlass(2, train + stores_->url("s3", "absent")), 2, stores_->url("s3", "absent") + ": no such file");
  set({{"OS_PASSWORD", "wrong"}});
  expect_failure(windlass(2, train + stores_->url("swift", "set/train.h5")), 2, "does not accept the login");
}

}  // namespace
}  // namespace windlass::testing
