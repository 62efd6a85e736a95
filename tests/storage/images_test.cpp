// Image files and predictions in a store, and inputs behind signed URLs.

#include <fmt/format.h>

#include "fixture.hpp"
#include "storage/storage.hpp"
#include "train/program.hpp"

namespace windlass::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kTrain = "train --net linear.prototxt --val-every 0 --resize 8x8 --channels grey --scale 0.01 ";

class StoredImages : public WithStores<Program> {
 protected:
  /// The folder `set`, here and in the store, holds `images/CLASS/FILE` and a list of them.
  void SetUp() override {
    WithStores::SetUp();
    if (IsSkipped()) return;
    std::string list;
    for (int label = 0; const std::string file : {"full.jpg", "colour.png", "grey.png", "palette.png"}) {
      names_.push_back(fmt::format("images/class {}/{}", label, file));
      put(names_.back(), contents_at("tests/data/fixtures/images/" + file));
      list += fmt::format("{} {}\n", names_.back(), label++);
    }
    put("list.txt", list);
  }

  void put(const std::string& name, const std::string& bytes) const {
    folder_.write("set/" + name, bytes);
    storage::write_file(stores_->url("swift", "set/" + name), bytes);
  }

  /// Into `root`, a run named after its data, and the file `out`.
  void train_and_predict(const std::string& root, const std::string& data, const std::string& out, int ranks) const {
    succeed(1, fmt::format("{0} --iters 3 --data {1}/set/{2} --out {1}/runs/{2}", kTrain, root, data));
    succeed(ranks, fmt::format("predict {0}/runs/{1} --data {0}/set/{1} --out {0}/{2}", root, data, out));
  }

  std::vector<std::string> names_;
};

TEST_F(StoredImages, FoldersAndListsTrainAndPredictAsLocalOnesDo) {
  for (const auto& [scheme, data, out] : {std::tuple{"swift", "images", "a.csv"}, {"s3", "list.txt", "b.jsonl"}}) {
    const auto store = stores_->url(scheme);
    train_and_predict(".", data, out, 1);
    train_and_predict(store, data, out, 2);
    const auto model = fmt::format("runs/{}/model.caffemodel", data);
    EXPECT_TRUE(contents_at(storage::join(store, model)) == contents(model));
    EXPECT_THAT(contents_at(storage::join(store, out)), AllOf(HasSubstr("class 3/palette.png"), contents(out)));
  }
}

TEST_F(StoredImages, LaterEpochsAskTheStoreForNothing) {
  for (const std::string sharding : {"shuffle", "contiguous"}) {
    set({{"WINDLASS_CACHE", folder_ / sharding}});
    const Proxy proxy(Stores::kSwiftPort, {});
    stores_->route_through(proxy);
    succeed(1, fmt::format("{} --epochs 20 --sharding {} --data {}", kTrain, sharding,
                           stores_->url("swift", "set/list.txt")));
    const auto asks_for_the_image = [](const Passage& passage) { return passage.target.ends_with("/grey.png"); };
    EXPECT_EQ(proxy.count(asks_for_the_image), 2) << sharding;  // for its version and its contents
  }
}

TEST_F(StoredImages, ASignedUrlsQueryIsNeverShownOrKeptAndMayChange) {
  stores_->swift_client({"post", "--read-acl", ".r:*", stores_->container()});
  const auto identity = make_identity(folder_);
  const Proxy site(Stores::kSwiftPort, {}, identity);
  set({{"SSL_CERT_FILE", identity}});
  const auto signed_url = [&](const std::string& name, int signature = 1) {
    return storage::join(fmt::format("{}/v1/AUTH_{}/{}/set?key=hush{}", site.url(), stores_->issued("OS_PROJECT_ID"),
                                     stores_->container(), signature),
                         name);
  };
  std::string printed;
  const auto expect_status = [&](int status, const std::string& arguments) {
    const Outcome outcome = windlass(1, arguments);
    EXPECT_EQ(outcome.status, status) << arguments << '\n' << outcome;
    printed += outcome.out + outcome.err;
  };
  succeed(1, std::string(kTrain) + "--iters 1 --data set/images --out start");
  put("weights", contents("start/model.caffemodel"));
  put("broken.prototxt", "layer { }");
  std::string list;
  for (const std::string& name : names_) list += signed_url(name) + " 1\n";
  folder_.write("signed.txt", list);
  folder_.write("absent.txt", signed_url("absent.h5"));
  fs::copy(folder_ / "set/list.txt", folder_ / "names.txt");

  expect_status(0, fmt::format("{} --iters 2 --data signed.txt --weights {} --out a", kTrain, signed_url("weights")));
  expect_status(0, "predict a --data signed.txt --out a/predictions.csv");
  for (const int turn : {1, 2}) {
    expect_status(
        0, fmt::format("{} --iters {} --data names.txt --image-root {} --out b", kTrain, turn, signed_url("", turn)));
  }
  for (const char* command : {"train --net", "inspect --net", "train --net linear.prototxt --weights"})
    expect_status(2, fmt::format("{} {}", command, signed_url("broken.prototxt")));
  expect_status(2, "train --net linear.prototxt --data absent.txt");

  EXPECT_THAT(printed, AllOf(HasSubstr("resuming at step 1"), HasSubstr("/set/broken.prototxt:1: "),
                             HasSubstr("/set/absent.h5"), Not(HasSubstr("hush"))));
  const Outcome search = run({.argv = {"grep", "-rl", "hush", "a", "b"}, .directory = folder_.path()});
  EXPECT_EQ(search.status, 1) << search;
}

}  // namespace
}  // namespace windlass::testing
