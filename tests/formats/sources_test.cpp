// What the data layers ask of the readers, and the blobs that a net offers.

#include "formats/net_files.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class CaffeSources : public NetFiles {
 protected:
  std::unique_ptr<Model> net(std::string_view type, std::string_view rest) const {
    return load(fmt::format("layer {{ name: 'in' type: '{}' top: 'x' top: 'y' {} }}", type, rest));
  }

  NetSource source(std::string_view type, std::string_view rest, Phase phase = Phase::train) const {
    return net(type, rest)->sources(phase).at(0);
  }
};

TEST_F(CaffeSources, AnImageListIsResizedAndOnlyTrainingCropsAtRandom) {
  const auto* options =
      "image_data_param { source: 'list' root_folder: 'photos/' new_height: 9 new_width: 7 is_color: false } "
      "transform_param { crop_size: 5 crop_padding: 2 min_crop_area: 0.5 }";
  const NetSource list = source("ImageData", options);
  EXPECT_TRUE(list.image_list && list.images.random_crop);
  EXPECT_EQ(list.image_root, "photos/");
  const ImageSteps& steps = list.images;
  EXPECT_THAT((Shape{list.batch, steps.channels, steps.height, steps.width, steps.crop, steps.padding}),
              ElementsAre(1, 1, 9, 7, 5, 2));
  const ImageSteps test = source("ImageData", options, Phase::test).images;
  EXPECT_FALSE(test.random_crop || test.padding > 0 || test.least_area > 0);
}

TEST_F(CaffeSources, SparkSourcesSayHowToMigrate) {
  const auto of_class = [&](const std::string& name) {
    return source("MemoryData",
                  "source_class: 'com.yahoo.ml.caffe." + name +
                      "' memory_data_param { source: 'file:/a/' batch_size: 2 channels: 1 height: 3 width: 4 }");
  };
  EXPECT_EQ(of_class("LMDB").path, "file:/a/");
  EXPECT_EQ(of_class("LMDB").unreadable, "");
  EXPECT_EQ(of_class("LMDB").declared.at(0).shape, (Shape{1, 3, 4}));
  EXPECT_THAT(of_class("SeqImageDataSource").unreadable, HasSubstr("sequence files are not read; make an LMDB"));
  EXPECT_THAT(of_class("ImageDataFrame").unreadable, HasSubstr("Spark DataFrames are not read; write each column"));
}

TEST_F(CaffeSources, ANetOfDummyDataDeclaresItsInputs) {
  const NetSource dummy = source("DummyData", "dummy_data_param { num: 8 channels: [3, 1] height: 2 width: 1 }");
  EXPECT_EQ(dummy.batch, 8);
  EXPECT_EQ(dummy.declared.at(1).shape, (Shape{1, 2, 1}));
}

TEST_F(CaffeSources, CroppedImagesTakeTheMiddleOfTheMean) {
  const auto mean_for = [&](const Shape& image) {
    const auto model = net("Data",
                           "data_param { batch_size: 1 } transform_param { crop_size: 2 mean_file: "
                           "'tests/formats/parity/expected/mean.binaryproto' }");
    model->bind(Phase::train, images(image));
    const Graph graph = model->build(Phase::train, 1).graph;
    return *graph[graph.nodes.at(0).input(2)].values;
  };
  const auto whole = mean_for({3, 7, 6});
  const auto middle = mean_for({3, 2, 2});
  ASSERT_EQ(middle.size(), 12);
  EXPECT_EQ(middle.front(), whole.at(2 * 6 + 2));
  EXPECT_EQ(middle.back(), whole.at(2 * 42 + 3 * 6 + 3));
}

TEST_F(CaffeSources, SequencesAreOfferedSampleBySampleAndDropOutSo) {
  const auto model =
      load(R"(layer { type: 'CoSData' top: 'x' cos_data_param { batch_size: 4 top { name: 'x' transpose: true } } })" +
           layer("y", "Dropout", "x"));
  model->bind(Phase::train, std::vector<Field>{{"x", {5, 3}}});
  EXPECT_EQ(model->describe(Phase::train, 4).back().outputs.at(0).shape, (Shape{5, 4, 3}));
  const Net built = model->build(Phase::train, 4);
  EXPECT_EQ(built.graph[built.blobs.back().tensor].shape, (Shape{4, 5, 3}));
}

TEST_F(CaffeSources, BlobsThatNoLayerReadsAreOutputs) {
  const Net built = bound(dense("a", "data", 2) + "layer { type: 'ReLU' bottom: 'a' top: 'a' }" +
                          layer("b", "TanH", "data") + "layer { type: 'Silence' bottom: 'b' bottom: 'label' }")
                        ->build(Phase::test, 4);
  std::string names;
  for (const NamedTensor& blob : built.blobs) names += blob.name + (blob.is_output ? "! " : " ");
  EXPECT_EQ(names, "data label a! b ");
}

}  // namespace
}  // namespace windlass::testing
