#include <filesystem>

#include "formats/net_files.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class CaffeNet : public NetFiles {};

std::vector<std::string> names_of(const std::vector<LayerSummary>& layers) {
  std::vector<std::string> names;
  names.reserve(layers.size());
  for (const auto& each : layers) names.push_back(each.name);
  return names;
}

TEST_F(CaffeNet, ACommentEndsAtACarriageReturnWhereThatEndsLines) {
  EXPECT_EQ(load("# a comment\rname: 'old'\rinput: 'x' input_shape { dim: 2 }\r")->name(), "old");
}

TEST_F(CaffeNet, ReadsTextAsPeopleWriteAndSaveIt) {
  const auto model = load(
      "\xEF\xBB\xBF# caf\xC3\xA9 and caf\xE9\r\n\r\nname:\"a#b\"\r\n"
      "input: 'x' input_shape: { dim: [2, 3] } input: \"y\"; input_shape < dim: 2 dim: 5 >\r\n"
      "layer: {\tname:'a/b-1' type:'ReLU' bottom:'x' top:'x' relu_param { negative_slope: 5e-05 engine: CUDNN } }");
  EXPECT_EQ(model->name(), "a#b");
  const NetSource source = model->sources(Phase::test).at(0);
  EXPECT_EQ(source.batch, 2);
  EXPECT_THAT(source.path, IsEmpty());
  ASSERT_THAT(source.declared, ElementsAre(Field{"x", {3}}, Field{"y", {5}}));
  model->bind(Phase::test, source.declared);
  EXPECT_EQ(ops_in<op::Unary>(model->build(Phase::test, 1)).at(0).alpha, 5e-05F);
}

TEST_F(CaffeNet, RulesChooseLayersByPhaseLevelAndStage) {
  const std::string text = std::string(kData) + "state { level: 1 stage: 'own' }\n" +
                           layer("train", "ReLU", "data", "include { phase: TRAIN }") +
                           layer("not_train", "ReLU", "data", "exclude { phase: TRAIN }") +
                           layer("both", "ReLU", "data", "include { stage: 'own' stage: 'extra' }") +
                           layer("no_extra", "ReLU", "data", "include { not_stage: 'extra' }") +
                           layer("level1", "ReLU", "data", "include { min_level: 1 max_level: 1 }") +
                           layer("either", "ReLU", "data", "include { min_level: 2 } include { stage: 'other' }");
  const auto model = bind_phases(load(text, {.test = {.level = 2, .stages = {"extra"}}}), images());
  EXPECT_THAT(names_of(model->describe(Phase::train, 1)), ElementsAre("in", "train", "no_extra", "level1"));
  EXPECT_THAT(names_of(model->describe(Phase::test, 1)), ElementsAre("in", "not_train", "both", "either"));
}

TEST_F(CaffeNet, SourcesNameTheirFieldsAndAreFoundFromParentFolders) {
  std::filesystem::create_directories(folder_ / "models/a");
  const auto list = folder_.write("models/list.txt", "");
  const auto model = load_net(folder_.write("models/a/net.prototxt", R"(
    layer { type: 'Data' top: 'image' top: 'digit' data_param { source: 'absent' batch_size: 3 } }
    layer { type: 'HDF5Data' top: 'u' top: 'v' hdf5_data_param { source: 'models/list.txt' batch_size: 3 } })"));
  const auto sources = model->sources(Phase::train);
  ASSERT_EQ(sources.size(), 2U);
  EXPECT_EQ(sources[0].path, "absent");
  EXPECT_THAT(sources[0].fields, ElementsAre("data", "label"));
  EXPECT_EQ(sources[1].path, list);
  EXPECT_THAT(sources[1].fields, ElementsAre("u", "v"));
}

TEST_F(CaffeNet, APhaseWithoutDataNeverValidatesOnTheOthersPath) {
  const auto model =
      load("layer { type: 'Data' top: 'x' data_param { source: 'a' batch_size: 3 } include { phase: TRAIN } }");
  EXPECT_EQ(model->sources(Phase::train).at(0).path, "a");
  EXPECT_THAT(model->sources(Phase::test).at(0).path, IsEmpty());
  EXPECT_THAT(model->sources(Phase::test).at(0).fields, ElementsAre("data"));
}

TEST_F(CaffeNet, DeclaredInputsTakeFlatDataButNotOtherLayouts) {
  constexpr auto kText = "input: 'x' input_dim: 2 input_dim: 3 input_dim: 4 input_dim: 5";
  const auto model = bind_phases(load(kText), {{"x", {60}, ElementType::u8}});
  EXPECT_EQ(model->describe(Phase::test, 7).at(0).outputs.at(0).shape, (Shape{7, 3, 4, 5}));
  EXPECT_THAT(refusal([&] { bind_phases(load(kText), {{"x", {4, 5, 3}}}); }),
              HasSubstr("declares samples of 3x4x5 for x, but the data's are 4x5x3"));
}

TEST_F(CaffeNet, PhasesAndNamedParamsShareParameters) {
  const auto model = bound(dense("a", "data", 5, "param { lr_mult: 0 } param { name: 'bias' }") +
                           dense("b", "a", 5, "param { decay_mult: 0 } param { name: 'bias' lr_mult: 2 }") +
                           dense("probe", "b", 2, "include { phase: TEST }"));
  const ParameterTable& table = model->parameters();
  EXPECT_EQ(table.weight_count(), 5 + 25);
  EXPECT_EQ(table.buffer_count(), 5 * 192 + 12);  // a's weights, and what training never reaches
  EXPECT_EQ(table.find("a/1")->rate_multiplier, 2);
  EXPECT_EQ(table.find("b/0")->decay_multiplier, 0);
  EXPECT_EQ(table.find("b/1"), nullptr);
  EXPECT_EQ(model->describe(Phase::train, 1).at(2).parameters, 25);
}

TEST_F(CaffeNet, PermissiveSharingNeedsOnlyEqualCounts) {
  const auto model = bound(dense("a", "data", 5, "param { name: 'w' }") +
                           dense("b", "a", 192, "param { name: 'w' share_mode: PERMISSIVE }"));
  EXPECT_EQ(model->parameters().weight_count(), 5 * 192 + 5 + 192);
}

TEST_F(CaffeNet, DropoutFollowsTheSeedAndDiffersBetweenLayersOfOneName) {
  const std::string once = "layer { name: 'drop' type: 'Dropout' bottom: 'data' top: 'data' }\n";
  const auto keys = [&](std::uint64_t seed, std::int64_t batch, Phase phase = Phase::train) {
    std::vector<std::uint64_t> found;
    const Net net = bind_phases(load(std::string(kData) + once + once, {}, seed), images())->build(phase, batch);
    for (const auto& dropout : ops_in<op::Dropout>(net)) found.push_back(dropout.key.bits);
    return found;
  };
  EXPECT_NE(keys(1, 4).at(0), keys(1, 4).at(1));
  EXPECT_EQ(keys(1, 4), keys(1, 9));
  EXPECT_NE(keys(1, 4), keys(2, 4));
  EXPECT_THAT(keys(1, 4, Phase::test), IsEmpty());
}

}  // namespace
}  // namespace windlass::testing
