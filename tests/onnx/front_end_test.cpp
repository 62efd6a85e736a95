#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <algorithm>
#include <filesystem>

#include "backend/cpu/cpu_backend.hpp"
#include "formats/onnx/file.hpp"
#include "formats/onnx/onnx_model.hpp"
#include "storage/storage.hpp"
#include "support/scratch_folder.hpp"
#include "windlass/error.hpp"

namespace windlass::onnx {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

const std::string kFixtures = "tests/onnx/fixtures/";

/// A model with its own weights, bound to the shapes that it declares.
struct Bound {
  explicit Bound(const std::string& path, Phase wanted = Phase::test)
      : phase(wanted), model(load_model(path, {.only_inspects = true}, 1)) {
    model->bind(phase, model->sources(phase).front().declared);
    weights.resize(model->parameters().weight_count());
    buffers.resize(model->parameters().buffer_count());
    model->load_own_weights({.weights = weights, .buffers = buffers});
  }

  /// The first output for these samples of the stream. Each input value is a whole number below 12.
  std::vector<float> outputs(std::int64_t first, std::int64_t count) {
    const Net net = model->build(phase, count);
    std::vector<float> input(net.graph[net.fields[0]].count());
    std::vector<std::int64_t> positions(count);
    const std::int64_t size = std::ssize(input) / count;
    for (std::int64_t i = 0; i < std::ssize(input); ++i) {
      positions[i / size] = first + i / size;
      input[i] = static_cast<float>(RandomKey{}.below(12, first * size + i));
    }
    const auto backend = make_cpu_backend(1);
    const auto program = backend->compile(plan_inference(net.graph, {net.blobs.front().tensor}));
    const std::vector<const void*> feeds{input.data(), positions.data()};
    program->run({.feeds = feeds, .arenas = {.weights = weights, .buffers = buffers}});
    return {program->result(0).begin(), program->result(0).end()};
  }

  std::vector<float> outputs_one_by_one(std::int64_t count) {
    std::vector<float> all;
    for (std::int64_t n = 0; n < count; ++n) std::ranges::copy(outputs(n, 1), std::back_inserter(all));
    return all;
  }

  Phase phase;
  std::unique_ptr<Model> model;
  std::vector<float> weights;
  std::vector<float> buffers;
};

TEST(OnnxBatch, ExportsWithABakedBatchRunAtAnyOther) {
  for (const std::string family : {"resnet", "transformer"}) {
    const auto expected = Bound(kFixtures + family + ".onnx").outputs_one_by_one(5);
    for (const char* ending : {".onnx", ".plain1.onnx", ".plain4.onnx"}) {
      Bound bound(kFixtures + family + ending);
      EXPECT_THAT(bound.outputs(0, 5), Pointwise(FloatNear(1e-4), expected)) << family << ending;
      EXPECT_THAT(bound.outputs_one_by_one(5), Pointwise(FloatNear(1e-4), expected)) << family << ending;
    }
  }
}

TEST(OnnxRoles, BuffersAndFrozenLayersAreNotTrained) {
  const Bound bound(kFixtures + "stateful.onnx");
  const auto kind = [&](const char* name) { return bound.model->parameters().find(name)->kind; };
  using enum Parameter::Kind;
  EXPECT_THAT((std::vector{kind("gain"), kind("frozen.weight"), kind("frozen_norm.running_var"),
                           kind("frozen_norm.bias"), kind("norm.running_var"), kind("conv.weight")}),
              ElementsAre(frozen, frozen, frozen, trained, running, trained));
}

/// Small files written here, with the input x and the output y.
class OnnxFile : public ::testing::Test {
 protected:
  static Array numbers(const std::vector<double>& values) { return {{std::ssize(values)}, Kind::integer, {}, values}; }
  static Attribute list(const std::vector<double>& values) { return {Attribute::Form::integers, numbers(values)}; }

  std::string write(const Shape& input, const std::vector<NodeSpec>& nodes) {
    file_.inputs = {{"x", input}};
    file_.outputs = {{"y", Shape{}}};
    file_.nodes = nodes;
    return folder_.write("model.onnx", serialize(file_));
  }

  static auto refused_with(const auto& cause) {
    return ThrowsMessage<InputError>(AllOf(HasSubstr("model.onnx: "), cause));
  }

  File file_{.name = "test", .opset = 18};
  testing::ScratchFolder folder_;
};

TEST_F(OnnxFile, UnsupportedOperatorsAreListedAtOnce) {
  const auto path = write({1, 4}, {{"LSTM", {"x"}, {"a"}, {}, "first"},
                                   {"Det", {"a"}, {"b"}, {}, "second"},
                                   {"Einsum", {"x"}, {"unused"}, {}, "dead"},
                                   {"LSTM", {"b"}, {"y"}, {}, "third"}});
  EXPECT_THAT([&] { Bound{path}; }, refused_with(::testing::EndsWith(":\n  Det: second\n  LSTM: first, third")));
}

TEST_F(OnnxFile, AnOldOpsetIsRefused) {
  file_.opset = 12;
  EXPECT_THAT([&] { Bound(write({1, 4}, {{"Relu", {"x"}, {"y"}}})); }, refused_with(HasSubstr("its opset is 12")));
}

TEST_F(OnnxFile, MixingSamplesIsRefusedWithTheNodeAndTheFix) {
  file_.initializers["first"] = numbers({0});
  const std::vector<NodeSpec> nodes{{"ReduceMean", {"x", "first"}, {"mean"}, {}, "centre"},
                                    {"Sub", {"x", "mean"}, {"y"}}};
  EXPECT_THAT([&] { Bound(write({kFreeExtent, 4}, nodes)); },
              refused_with(HasSubstr("'centre': it mixes different samples")));
  EXPECT_THAT([&] { Bound(write({3, 4}, nodes)); },
              refused_with(AllOf(HasSubstr("'centre'"), HasSubstr("dynamic_shapes"))));
}

TEST_F(OnnxFile, TheBatchsSizeAndAPlaceInItAreNotToComputeWith) {
  file_.initializers["zero"] = numbers({0});
  file_.initializers["one"] = numbers({1});
  file_.initializers["table"] = {{40, 4}, Kind::real, std::vector<float>(160)};
  const auto after_size = [&](std::vector<NodeSpec> nodes) {
    nodes.insert(nodes.begin(), {"Shape", {"x"}, {"size"}, {{"end", {Attribute::Form::integer, numbers({1})}}}});
    return [this, nodes] { Bound(write({kFreeExtent, 4}, nodes)); };
  };
  const auto refused = refused_with(HasSubstr("'guilty': it uses the batch's size"));
  EXPECT_THAT(after_size({{"CastLike", {"size", "x"}, {"real"}}, {"Div", {"x", "real"}, {"y"}, {}, "guilty"}}),
              refused);
  EXPECT_THAT(after_size({{"Slice", {"table", "zero", "size"}, {"rows"}, {}, "guilty"},
                          {"Tanh", {"rows"}, {"places"}},
                          {"Add", {"x", "places"}, {"y"}}}),
              refused);
  const NodeSpec first{"Slice", {"table", "zero", "one"}, {"first"}};
  const NodeSpec shape{"Shape", {"x"}, {"shape"}};
  const NodeSpec each{"Expand", {"first", "shape"}, {"each"}};
  EXPECT_THAT(
      after_size({first, shape, each, {"ReduceSum", {"each"}, {"all"}, {}, "guilty"}, {"Add", {"x", "all"}, {"y"}}}),
      refused);
  const Attribute second{Attribute::Form::integer, numbers({1})};
  file_.initializers["places"] = numbers({3, 0, 0});
  EXPECT_NO_THROW(after_size({{"Gather", {"x", "places"}, {"y"}, {{"axis", second}}}})());
  EXPECT_THAT(
      after_size(
          {first, shape, each, {"CumSum", {"each", "zero"}, {"sums"}, {}, "guilty"}, {"Add", {"x", "sums"}, {"y"}}}),
      refused);
  EXPECT_NO_THROW(after_size({first, shape, each, {"Add", {"x", "each"}, {"y"}}})());
}

TEST_F(OnnxFile, AReshapeThatCutsThroughSamplesIsAmbiguous) {
  file_.initializers["shape"] = numbers({4, 3});
  EXPECT_THAT([&] { Bound(write({3, 4}, {{"Reshape", {"x", "shape"}, {"y"}}})); },
              refused_with(HasSubstr("dynamic_shapes")));
}

TEST_F(OnnxFile, AConstantWithARowForEachSampleMustRepeat) {
  file_.notes["windlass.trained"] = "";
  file_.initializers["rows"] = {{2, 1}, Kind::integer, {}, {7, 7}};
  const std::vector<NodeSpec> nodes{
      {"Concat", {"rows", "x"}, {"y"}, {{"axis", {Attribute::Form::integer, numbers({1})}}}}};
  const auto joined = Bound(write({2, 1}, nodes)).outputs(0, 3);
  EXPECT_THAT(joined, ElementsAre(7, ::testing::_, 7, ::testing::_, 7, ::testing::_));
  file_.initializers["rows"].others = {7, 8};
  EXPECT_THAT([&] { Bound(write({2, 1}, nodes)); }, refused_with(HasSubstr("dynamic_shapes")));
}

TEST_F(OnnxFile, DropoutFollowsEachSampleWhereverTheBatchIs) {
  const auto path = write(
      {kFreeExtent, 5, 8},
      {{"Transpose", {"x"}, {"a"}, {{"perm", list({1, 0, 2})}}}, {"Exp", {"a"}, {"b"}}, {"Dropout", {"b"}, {"y"}}});
  Bound training(path, Phase::train);
  const auto dropped = training.outputs(0, 4);
  EXPECT_EQ(dropped, training.outputs_one_by_one(4));
  EXPECT_NEAR(static_cast<double>(std::ranges::count(dropped, 0)), 80, 25);
  EXPECT_EQ(std::ranges::count(Bound(path).outputs(0, 4), 0), 0);
}

TEST_F(OnnxFile, ShapeArithmeticIsFoldedButWeightsAreNot) {
  file_.initializers = {{"rest", numbers({-1})}, {"w", {{6}, Kind::real, {1, 2, 3, 4, 5, 6}}}};
  const Bound bound(write({kFreeExtent, 2, 3},
                          {{"Shape", {"x"}, {"n"}, {{"end", {Attribute::Form::integer, numbers({1})}}}},
                           {"Concat", {"n", "rest"}, {"shape"}, {{"axis", {Attribute::Form::integer, numbers({0})}}}},
                           {"Reshape", {"x", "shape"}, {"flat"}},
                           {"Exp", {"w"}, {"gain"}},
                           {"Mul", {"flat", "gain"}, {"y"}}}));
  std::vector<std::string> ops;
  for (const Node& node : bound.model->build(Phase::test, 7).graph.nodes) ops.emplace_back(op_name(node.op));
  EXPECT_THAT(ops, ElementsAre("Reshape", "Unary", "Reshape", "Binary"));
  EXPECT_EQ(bound.weights.size(), 6);
}

TEST_F(OnnxFile, ExternalWeightsMustLieBesideTheModelAndBeWhole) {
  const std::string name = "resnet.plain1.onnx";
  std::string bytes = storage::read_file(kFixtures + name, 1 << 20);
  const auto path = folder_.write("model.onnx", bytes);
  EXPECT_THAT([&] { Bound{path}; }, refused_with(HasSubstr(name + ".data")));
  folder_.write(name + ".data", "short");
  EXPECT_THAT([&] { Bound{path}; }, refused_with(HasSubstr("which has 5 bytes")));
  for (auto at = bytes.find(name); at != std::string::npos; at = bytes.find(name)) bytes.replace(at, 3, "../");
  EXPECT_THAT([&] { Bound(folder_.write("model.onnx", bytes)); },
              refused_with(HasSubstr("outside the model's folder")));
}

TEST_F(OnnxFile, ADamagedFileLoadsOrIsRefused) {
  for (const char* name : {"stateful.onnx", "dice.onnx", "masked.onnx"}) {
    const std::string intact = storage::read_file(kFixtures + name, 1 << 20);
    EXPECT_TRUE(rc::check([&] {
      std::string bytes = intact;
      for (int changes = *rc::gen::inRange(1, 4); changes > 0; --changes) {
        bytes[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, bytes.size()))] = *rc::gen::arbitrary<char>();
      }
      try {
        const auto model = load_model(folder_.write("model.onnx", bytes), {.only_inspects = true}, 1);
        const auto source = model->sources(Phase::train).front();
        RC_PRE(!source.declared.empty());
        model->bind(Phase::train, source.declared);
        RC_ASSERT(!model->build(Phase::train, 3).blobs.empty());
      } catch (const InputError& error) {
        RC_ASSERT(std::string_view(error.what()).find("model.onnx: ") != std::string::npos);
      }
    }));
  }
}

}  // namespace
}  // namespace windlass::onnx
