#include <cstring>

#include "formats/net_files.hpp"

namespace windlass::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Protobuf's wire format, written by hand so that a wrong number in our schema shows.

std::string varint(std::size_t value) {
  const auto low = static_cast<char>(value & 127U);
  return value < 128 ? std::string(1, low) : static_cast<char>(low | 128) + varint(value >> 7U);
}

std::string number(std::size_t field, std::size_t value) { return varint(field * 8) + varint(value); }
std::string nested(std::size_t field, const std::string& bytes) {
  return varint(field * 8 + 2) + varint(bytes.size()) + bytes;
}

template <typename T>
std::string raw(const std::vector<T>& values) {
  std::string bytes(values.size() * sizeof(T), '\0');
  std::memcpy(bytes.data(), values.data(), bytes.size());
  return bytes;
}

std::string blob(const Shape& shape, const std::vector<float>& values) {
  std::string extents;
  for (const auto extent : shape) extents += number(1, extent);
  return nested(7, nested(7, extents) + nested(5, raw(values)));
}

std::string stored_layer(const std::string& name, const std::string& blobs) {
  return nested(100, nested(1, name) + blobs);
}

/// Layer `a` has 2x2 weights and 2 biases; `b` has 1x2 and 1, both frozen.
class Caffemodel : public NetFiles {
 protected:
  LoadedWeights load_bytes(const std::string& bytes) {
    return model_->load_weights(folder_.write("w.caffemodel", bytes), arenas());
  }

  Arenas arenas() { return {.weights = weights_, .buffers = buffers_}; }

  std::unique_ptr<Model> model_ =
      bound(dense("a", "data", 2) + dense("b", "a", 1, "param { lr_mult: 0 } param { lr_mult: 0 }"), images({2}));
  std::vector<float> weights_ = std::vector<float>(6);
  std::vector<float> buffers_ = std::vector<float>(3);
};

TEST_F(Caffemodel, LoadsByNameAndReportsTheRest) {
  const auto report = load_bytes(stored_layer("old", blob({1}, {9})) + stored_layer("relu", "") +
                                 stored_layer("b", blob({1, 2}, {1, 2}) + blob({1}, {3})) + number(999, 1));
  EXPECT_THAT(buffers_, ElementsAre(1, 2, 3));
  EXPECT_THAT(weights_, Each(0));
  EXPECT_THAT(report.loaded, ElementsAre("b"));
  EXPECT_THAT(report.not_in_file, ElementsAre("a"));
  EXPECT_THAT(report.not_in_net, ElementsAre("old"));
}

TEST_F(Caffemodel, LoadsV1LayersWithFourAxesAndDoubles) {
  const auto legacy = [](std::size_t height, const std::string& values) {
    return nested(6, number(1, 1) + number(2, 1) + number(3, height) + number(4, 2) + values);
  };
  load_bytes(nested(2, nested(4, "a") + number(5, 14) + legacy(2, nested(8, raw<double>({1, 2, 3, 4}))) +
                           legacy(1, nested(5, raw<float>({5, 6})))));
  EXPECT_THAT(weights_, ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(Caffemodel, LoadsV0Layers) {
  const auto old = [](const Shape& shape, const std::vector<float>& values) {
    return varint(50 * 8 + 2) + blob(shape, values).substr(1);
  };
  load_bytes(nested(2, nested(1, nested(1, "b") + old({1, 2}, {1, 2}) + old({1}, {3}))));
  EXPECT_THAT(buffers_, ElementsAre(1, 2, 3));
}

TEST_F(Caffemodel, WhatIsSavedLoadsAgain) {
  std::vector<float> weights{1, 2, 3, 4, 5, 6};
  std::vector<float> buffers{7, 8, 9};
  load_bytes(model_->serialize({.weights = weights, .buffers = buffers}));
  EXPECT_EQ(weights_, weights);
  EXPECT_EQ(buffers_, buffers);
}

TEST_F(Caffemodel, ABadFileChangesNothing) {
  const auto good = stored_layer("a", blob({2, 2}, {1, 2, 3, 4}) + blob({2}, {5, 6}));
  const auto of = [&](const std::string& bytes) { return refusal([&] { load_bytes(bytes); }); };
  EXPECT_THAT(
      of(good + stored_layer("b", blob({2, 1}, {1, 2}) + blob({1}, {3}))),
      HasSubstr(
          "w.caffemodel: b: blob 0 is 2x1, but the net needs 1x2; to train the layer afresh, give it another name"));
  EXPECT_THAT(of(good + stored_layer("b", blob({1, 2}, {1}) + blob({1}, {3}))),
              HasSubstr("has 1 values for the shape 1x2"));
  EXPECT_THAT(of(good + stored_layer("b", blob({1, 2}, {1, 2}))),
              HasSubstr("b: the file has 1 blobs, but the net needs 2"));
  EXPECT_THAT(of(good.substr(0, good.size() - 1)), HasSubstr("cut short"));
  EXPECT_THAT(of(""), HasSubstr("none of the net's layers"));
  EXPECT_THAT(weights_, Each(0));
}

TEST_F(Caffemodel, AMeanFileMustFitTheSamples) {
  const auto model = load(R"(layer { name: 'in' type: 'Data' top: 'x' top: 'y' data_param { batch_size: 1 }
    transform_param { mean_file: 'tests/formats/parity/expected/mean.binaryproto' } })");
  EXPECT_THAT(refusal([&] { model->bind(Phase::train, images({3, 6, 7})); }),
              HasSubstr("mean.binaryproto: the mean is 1x3x7x6, but the net needs 3x6x7"));
}

}  // namespace
}  // namespace windlass::testing
