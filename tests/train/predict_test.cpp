#include <fmt/format.h>
#include <hdf5.h>
#include <sys/file.h>

#include <cmath>
#include <numeric>
#include <sstream>

#include "data/convert.hpp"
#include "data/images/codec.hpp"
#include "program.hpp"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kDeploy = R"(
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: 3 dim: 1 dim: 8 dim: 8 } } }
layer { name: "scores" type: "InnerProduct" bottom: "data" top: "scores" inner_product_param { num_output: 4 } }
layer { name: "prob" type: "Softmax" bottom: "scores" top: "out/prob" }
)";

class Predict : public Program {
 protected:
  Predict() {
    folder_.write("deploy.prototxt", kDeploy);
    succeed(1, "train --net linear.prototxt --iters 30 --out run");
  }

  std::vector<std::string> lines(const std::string& file) const {
    std::vector<std::string> all;
    std::istringstream text(contents(file));
    for (std::string line; std::getline(text, line);) all.push_back(line);
    return all;
  }

  std::vector<Json> objects(const std::string& file) const {
    std::vector<Json> all;
    for (const std::string& line : lines(file)) all.push_back(Json::parse(line));
    return all;
  }

  /// A dataset's values, through HDF5 itself: floats, or text.
  template <typename T>
  std::vector<T> dataset(const std::string& file, const char* name) const {
    const hid_t opened = H5Fopen((folder_ / file).c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
    const hid_t set = H5Dopen2(opened, name, H5P_DEFAULT);
    const hid_t space = H5Dget_space(set);
    const hid_t type = H5Dget_type(set);
    std::vector<std::conditional_t<std::is_same_v<T, float>, float, char*>> read(H5Sget_simple_extent_npoints(space));
    EXPECT_GE(H5Dread(set, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<void*>(read.data())), 0);
    std::vector<T> values(read.begin(), read.end());
    H5Treclaim(type, space, H5P_DEFAULT, static_cast<void*>(read.data()));
    for (const hid_t id : {type, space, set, opened}) H5Idec_ref(id);
    return values;
  }

  /// A grey PNG whose band of rows number `label` is bright.
  void write_image(const std::string& name, int label, std::int64_t side = 8) const {
    std::vector<std::uint8_t> pixels(side * side);
    std::fill_n(&pixels[label * side * side / kClasses], side * side / kClasses, 255);
    folder_.write(name, images::encode_png(pixels, {side, side}));
  }

  static std::ptrdiff_t best(const Json& scores) { return std::ranges::max_element(scores) - scores.begin(); }

  static constexpr const char* kTrained = "--weights run/model.caffemodel";
};

TEST_F(Predict, EverySampleIsWrittenOnceInOrderOnAnyNumberOfRanksInEveryFormat) {
  const auto predict = [&](int ranks, const char* out) {
    return succeed(
        ranks, fmt::format("predict --net linear.prototxt {} --features scores,label,data --out {}", kTrained, out));
  };
  EXPECT_THAT(predict(1, "one.jsonl"), HasSubstr("Wrote 101 samples to one.jsonl: id, label, scores 4, data 1x8x8"));
  EXPECT_EQ(occurrences(predict(3, "three.jsonl"), "Wrote"), 1);
  EXPECT_EQ(contents("three.jsonl"), contents("one.jsonl"));
  predict(4, "four.h5");
  predict(1, "one.csv");

  const Samples samples = banded_images(101, false, 2);
  const std::vector<float> weights = saved_model("linear.prototxt", "run").weights;
  const auto rows = objects("one.jsonl");
  const auto table = lines("one.csv");
  const auto scores = dataset<float>("four.h5", "scores");
  const auto ids = dataset<std::string>("four.h5", "id");
  EXPECT_EQ(dataset<float>("four.h5", "label"), samples.labels);
  EXPECT_EQ(dataset<float>("four.h5", "data"), samples.data);
  ASSERT_EQ(rows.size(), 101);
  ASSERT_EQ(table.size(), 102);
  EXPECT_THAT(table[0], ::testing::StartsWith(R"("id","label","scores_0","scores_1","scores_2","scores_3","data_0",)"));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    EXPECT_EQ(rows[i]["id"], std::to_string(i));
    EXPECT_EQ(ids.at(i), std::to_string(i));
    EXPECT_EQ(rows[i]["label"], samples.labels[i]);
    std::string cells = fmt::format("\"{}\",{}", i, samples.labels[i]);
    for (std::size_t k = 0; k < 4; ++k) {
      const auto row = weights.begin() + static_cast<std::ptrdiff_t>(64 * k);
      const float score = rows[i]["scores"][k];
      EXPECT_NEAR(score, std::inner_product(row, row + 64, &samples.data[64 * i], double{weights[256 + k]}), 1e-4);
      EXPECT_EQ(scores.at(4 * i + k), score);
      cells += fmt::format(",{}", score);
    }
    EXPECT_THAT(table[i + 1], ::testing::StartsWith(cells + ','));
  }
}

TEST_F(Predict, ALossOrAccuracyIsEachSamplesOwn) {
  succeed(2, fmt::format("predict --net linear.prototxt {} --features accuracy,loss,scores --out a.jsonl", kTrained));
  const auto rows = objects("a.jsonl");
  ASSERT_EQ(rows.size(), 101);
  for (const Json& row : rows) {
    double total = 0;
    for (const double score : row["scores"]) total += std::exp(score);
    const int label = row["label"];
    EXPECT_NEAR(row["loss"], std::log(total) - row["scores"][label].get<double>(), 1e-5);
    EXPECT_EQ(row["accuracy"], best(row["scores"]) == label ? 1 : 0);
  }
}

TEST_F(Predict, ADeployNetTakesImagesOfAnySizeWithOrWithoutLabels) {
  for (int label = 0; label < kClasses; ++label) write_image(fmt::format("set/c{}/x.png", label), label, 8 + 8 * label);
  const auto deploy = fmt::format("predict --net deploy.prototxt {} --scale 0.004 --data ", kTrained);
  succeed(3, deploy + "set --out labelled.h5");  // so one rank has nothing to do
  EXPECT_THAT(dataset<std::string>("labelled.h5", "id"), ElementsAre("c0/x.png", "c1/x.png", "c2/x.png", "c3/x.png"));
  EXPECT_THAT(dataset<float>("labelled.h5", "label"), ElementsAre(0, 1, 2, 3));
  const auto chances = dataset<float>("labelled.h5", "out/prob");
  for (int label = 0; label < kClasses; ++label)
    EXPECT_EQ(best(Json(std::vector(&chances[4 * label], &chances[4 * label] + 4))), label);

  succeed(1, deploy + "set/c2 --out bare.jsonl");
  const Json row = objects("bare.jsonl").at(0);
  EXPECT_FALSE(row.contains("label"));
  EXPECT_EQ(best(row["out/prob"]), 2);

  const auto trainer = fmt::format("predict --net linear.prototxt {} --data set/c0 --out b.jsonl", kTrained);
  expect_failure(windlass(1, trainer + " --features loss"), 2, "loss needs labels, and the data has none");
  succeed(1, trainer);
  EXPECT_EQ(best(objects("b.jsonl").at(0)["scores"]), 0);
}

TEST_F(Predict, IdsStayText) {
  const std::vector<std::string> names{"'q.png", "007.png", "=1+1.png", "a\"b,\n.png", "é\xff.png"};
  for (const std::string& name : names) write_image("odd/" + name, 0);
  const auto command = fmt::format("predict --net deploy.prototxt {} --data odd --features scores --out ", kTrained);
  for (const auto* out : {"a.csv", "a.jsonl", "a.h5"}) succeed(1, command + out);
  std::vector<std::string> expected = names;
  expected.back() = R"(é\xff.png)";
  EXPECT_EQ(dataset<std::string>("a.h5", "id"), expected);
  for (std::size_t i = 0; const Json& row : objects("a.jsonl")) EXPECT_EQ(row["id"], expected.at(i++));
  for (const auto* cell : {"\n\"''q.png\",", "\n\"007.png\",", "\n\"'=1+1.png\",", "\n\"a\"\"b,\n.png\","}) {
    EXPECT_THAT(contents("a.csv"), HasSubstr(cell));
  }
}

TEST_F(Predict, AFailureIsNamedOnceAndLeavesNoFile) {
  for (int i = 0; i < 200; ++i) write_image(fmt::format("set/{:03}.png", i), 0);
  folder_.write("set/195.png", "\x89PNG\r\n\x1a\n");  // in a batch of the second rank
  const auto command = fmt::format("predict --net deploy.prototxt {} --data set ", kTrained);
  expect_failure(windlass(2, command + "--out out/a.csv"), 2, "set/195.png: the PNG is truncated");
  EXPECT_TRUE(std::filesystem::is_empty(folder_ / "out"));
  expect_failure(windlass(1, command + "--out a.csv --features fc9"), 2, "it has data, scores, out/prob");
  expect_failure(windlass(1, command + "--out a.txt"), 2, "end the name in .h5, .jsonl or .csv");
  folder_.write("kept.csv", "precious");
  expect_failure(windlass(2, command + "--out kept.csv"), 2, "already exists");
  EXPECT_EQ(contents("kept.csv"), "precious");
}

TEST_F(Predict, ARunThatStillTrainsOrOneOfItsCheckpointsSuppliesTheNetAndTheData) {
  write_hdf5(folder_ / "other.h5", banded_images(7, false, 3));
  Command training = command(
      "train --net linear.prototxt --val other.h5 --scale 0.5 --iters 100000000 --val-every 0 "
      "--checkpoint-every 50 --keep 1 --out live");
  // The shell waits for a checkpoint, uses the run while one replaces another, and then stops it.
  training.argv.insert(training.argv.begin(), {"sh", "-c", R"("$0" "$@" >/dev/null & job=$!
      until "$0" test live 2>/dev/null; do kill -0 $job || exit; sleep 0.1; done
      for i in 1 2 3; do "$0" predict live --out $i.jsonl || break; done
      kill -TERM $job; wait $job)"});
  const Outcome outcome = run(training);
  EXPECT_EQ(outcome.status, 75) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("samples: 7\n"));
  EXPECT_EQ(objects("3.jsonl").size(), 7);

  const std::string checkpoint = "live/checkpoints/" + storage::list((folder_ / "live/checkpoints").native()).back();
  succeed(2, fmt::format("predict {} --out a.jsonl", checkpoint));
  succeed(1, fmt::format("predict --net linear.prototxt --data other.h5 --scale 0.5 --weights {}/model.caffemodel "
                         "--out b.jsonl",
                         checkpoint));
  EXPECT_EQ(contents("a.jsonl"), contents("b.jsonl"));
  expect_failure(windlass(1, "test absent"), 2, "absent: there is no such run");
}

using Images = Predict;

TEST_F(Images, ConvertRemovesWhatAKilledJobLeftButNotWhatAnotherIsWriting) {
  write_image("set/c/a.png", 0);
  folder_.write("out/.db.partial-00000000/data.mdb", "abandoned");
  const storage::LocalFile busy(folder_.write("out/.db.partial-11111111", "in use"), O_RDONLY);
  ASSERT_EQ(flock(busy.descriptor(), LOCK_EX), 0);
  succeed(1, "convert set --out out/db");
  EXPECT_THAT(storage::list((folder_ / "out").native()), ElementsAre(".db.partial-11111111", "db"));
}

TEST_F(Images, TrainingOnRandomCropsGivesOneModelOnAnyLayoutFromFilesOrRecords) {
  for (int i = 0; i < 24; ++i)
    write_image(fmt::format("set/c{}/{}.png", i % kClasses, i), i % kClasses, 12 + 4 * (i / 4));
  write_image("val/c2/a.png", 2, 16);
  convert({.inputs = {folder_ / "set"}, .out = folder_ / "set_lmdb"});
  const std::string train =
      "train --net linear.prototxt --val val --crop 8 --random-resized-crop 0.8 --mirror --scale 0.004 --global-batch "
      "8 ";
  succeed(1, train + "--data set --iters 0 --out start");
  succeed(1, train + "--data set --iters 10 --threads 3 --out alone");
  succeed(3, train + "--data set_lmdb --iters 10 --out three");
  EXPECT_LT(disagreement("linear.prototxt", "three", "alone", "start"), kTolerance);
  // The one class of the validation folder keeps the number that it has in training.
  EXPECT_EQ(summary("alone")["validation"]["accuracy"], 1);
  EXPECT_EQ(summary("three")["validation"]["accuracy"], 1);
  EXPECT_THAT(succeed(1, "test three"), HasSubstr("accuracy: 1 (1 of 1)"));
  succeed(1, "convert val --out val_lmdb");
  expect_failure(windlass(1, "test alone --data val_lmdb"), 2, "val_lmdb: numbers the class \"c2\" otherwise than");
}

TEST_F(Images, ARunRemembersItsClassesAndPredictNamesThemForEveryImage) {
  for (int label = 0; const char* name : {"#", "=a", "b c", "d"})
    write_image(fmt::format("set/{}/x.png", name), label++);
  write_image("val/b c/x.png", 2);
  write_image("new/top.png", 1);
  write_image("new/more/deep.png", 0);
  EXPECT_THAT(succeed(1, "train --net linear.prototxt --data set --val val --scale 0.004 --iters 20 --out named"),
              HasSubstr("classes: 4 (#, =a, b c, d)\n"));
  std::filesystem::remove_all(folder_ / "set");
  EXPECT_THAT(succeed(1, "test named"), HasSubstr("accuracy: 1 (1 of 1)"));
  succeed(1, "predict named --data new --out new.csv");
  EXPECT_THAT(lines("new.csv"), ElementsAre(HasSubstr(R"("id","class","scores_0")"),
                                            HasSubstr(R"("more/deep.png","#",)"), HasSubstr(R"("top.png","'=a",)")));
  succeed(1, "predict named --out val.jsonl");
  EXPECT_EQ(objects("val.jsonl").at(0)["class"], "b c");
  EXPECT_THAT(succeed(1, "train --net linear.prototxt --data val --no-val --iters 0"),
              HasSubstr("warning: the net tells 4 classes apart"));
}

}  // namespace
}  // namespace windlass::testing
