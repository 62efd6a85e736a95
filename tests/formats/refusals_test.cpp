#include "formats/net_files.hpp"

namespace windlass::testing {
namespace {

using ::testing::HasSubstr;

class CaffeRefusals : public NetFiles {
 protected:
  /// The layers start on line 2.
  std::string of(const std::string& layers) const {
    return refusal([&] { bound(layers); });
  }

  std::string of_layer(std::string_view type, std::string_view rest) const {
    return of(layer("x", type, "data", rest));
  }
};

TEST_F(CaffeRefusals, BadTextIsRefusedWithItsLine) {
  EXPECT_THAT(of("\r\nlayer { name: x }"), HasSubstr("net.prototxt:3: Expected string"));
  EXPECT_THAT(of("layer {\n"), HasSubstr("net.prototxt:3: "));
  EXPECT_THAT(of("name: 'a'\nname: 'b'"), HasSubstr("net.prototxt:3: Non-repeated field \"name\""));
  EXPECT_THAT(of_layer("ReLU", "\nrelu_param { slope: 1 }"), ::testing::ContainsRegex("prototxt:3: .*\"slope\""));
  EXPECT_THAT(of_layer("ReLU", "relu_param {\nnegative_slope: nan }"),
              HasSubstr(":3: x: negative_slope must be a finite"));
  EXPECT_THAT(refusal([&] { load(std::string("\xFF\xFEn\0a\0", 6)); }), HasSubstr("net.prototxt: this is not UTF-8"));
  EXPECT_THAT(refusal([&] { load(""); }), HasSubstr("net.prototxt: the net has no Data"));
  EXPECT_THAT(refusal([&] { load_net(folder_ / "absent"); }), HasSubstr("absent"));
}

TEST_F(CaffeRefusals, SizeAndNestingHaveLimits) {
  std::string deep;
  std::string long_net;
  for (int i = 0; i < 10'000; ++i) {
    deep += "a{";
    long_net += "layer{}";
  }
  EXPECT_THAT(of(deep), HasSubstr("too deep"));
  EXPECT_THAT(of(long_net), HasSubstr("limit of 10000 layers"));
  EXPECT_THAT(of(std::string(9 << 20, ' ')), HasSubstr("limit"));
  EXPECT_THAT(of(dense("x", "data", 4'000'000)), HasSubstr(":2: x: the net has more than 530000000 parameters"));
}

TEST_F(CaffeRefusals, EveryLackingLayerTypeIsNamedBeforeItsOptionsAreJudged) {
  const auto message = of(layer("a", "Python", "data", "python_param { layer: 'A' }") + layer("b", "Novel", "a"));
  EXPECT_THAT(message, HasSubstr("net.prototxt:2: a: the layer type \"Python\" is not supported"));
  EXPECT_THAT(message, HasSubstr("net.prototxt:3: b: the layer type \"Novel\" is not supported"));
  EXPECT_THAT(of("layer { type: 'Python' top: 'x' }"), HasSubstr("put an HDF5Data layer in its place"));
  EXPECT_THAT(of("layer { type: 'HDF5Output' bottom: 'data' }"), HasSubstr("windlass predict --features"));
}

TEST_F(CaffeRefusals, OldSyntaxIsRefusedAtItsOwnLines) {
  const auto of_v1 = [&](const std::string& layers) {
    return refusal([&] {
      bind_phases(load("layers { type: DATA top: 'x' top: 'y' data_param { batch_size: 1 } }\n" + layers), images());
    });
  };
  EXPECT_THAT(of("layers { type: RELU }"), HasSubstr("net.prototxt:2: a net has `layer` or the older `layers`"));
  EXPECT_THAT(of_v1("layers { layer { type: 'relu' } }"), HasSubstr("the V0 syntax"));
  EXPECT_THAT(of_v1("layers { name: 'n'\ntype: IM2COL }"), HasSubstr(":3: n: the layer type \"Im2col\""));
  EXPECT_THAT(of_v1("layers { name: 'n' type: LRN bottom: 'x' top: 'z' lrn_param {\nlocal_size: 4 } }"),
              HasSubstr(":3: n: local_size must be odd"));
  EXPECT_THAT(of_v1("layers { name: 'n' type: RELU bottom: 'x' top: 'x'\nblobs_lr: 1 }"),
              HasSubstr(":2: n: the layer has 1 param entries"));
}

TEST_F(CaffeRefusals, WhatWouldDependOnHowWorkersDivideTheBatchIsRefused) {
  EXPECT_THAT(of_layer("Slice", "top: 'y' slice_param { axis: 0 }"), HasSubstr("along the batch axis"));
  EXPECT_THAT(of_layer("Reshape", "reshape_param { shape { dim: 2 dim: -1 } }"), HasSubstr("a multiple of the batch"));
  EXPECT_THAT(of_layer("Reshape", "reshape_param { shape { dim: -1 dim: 384 } }"), HasSubstr("mixes samples"));
  EXPECT_THAT(of_layer("LSTM", "bottom: 'label' recurrent_param { num_output: 2 }"), HasSubstr("steps x samples"));
  const std::string regrouped = layer("y", "Reshape", "x", "reshape_param { shape { dim: 4 dim: -1 } }");
  EXPECT_THAT(of(layer("x", "Concat", "data", "bottom: 'data' concat_param { axis: 0 }") + regrouped),
              HasSubstr("mixes samples"));
  EXPECT_THAT(of(layer("x", "Tile", "data", "tile_param { axis: 0 tiles: 2 }") + regrouped),
              HasSubstr("mixes samples"));
  EXPECT_THAT(of("layer { name: 'p' type: 'Parameter' top: 'p' parameter_param { shape { dim: [1, 2] } } }" +
                 layer("x", "EuclideanLoss", "p", "bottom: 'p'")),
              HasSubstr("no sample reaches"));
}

TEST_F(CaffeRefusals, SequencesKeepTheirSamplesApartToo) {
  const auto after_sequences = [&](const std::string& layers) {
    return refusal([&] {
      const auto model = bind_phases(
          load("layer { name: 'in' type: 'CoSData' top: 'steps' top: 'flags' cos_data_param { batch_size: 4 "
               "top { name: 'steps' transpose: true } top { name: 'flags' } } }\n" +
               layers),
          {{"steps", {4, 4}}, {"flags", {4}}});
      model->build(Phase::train, 1);
    });
  };
  for (const char* type : {"Softmax", "Reduction", "Tile", "Slice"}) {
    const std::string options = std::string(type) == "Reduction" ? "reduction_param { axis: 1 }" : "";
    EXPECT_THAT(after_sequences(layer("x", type, "steps", options)), HasSubstr("along the batch axis")) << type;
  }
  EXPECT_THAT(after_sequences(layer("x", "Flatten", "steps")), HasSubstr("mixes samples"));
  EXPECT_THAT(after_sequences(layer("x", "LSTM", "steps", "bottom: 'flags' recurrent_param { num_output: 2 }")),
              HasSubstr("steps x samples"));
  EXPECT_THAT(after_sequences(layer("x", "Reshape", "flags", "reshape_param { shape { dim: 2 dim: -1 } }")),
              HasSubstr("a multiple of the batch"));
  EXPECT_EQ(after_sequences(layer("x", "Reshape", "steps", "reshape_param { shape { dim: [-1, 1, 4] } }") +
                            dense("y", "x", 2)),
            "nothing was refused");
  // What a sample has once may be given to each of its steps.
  EXPECT_EQ(after_sequences(layer("x", "Reshape", "flags", "reshape_param { shape { dim: [1, -1, 4] } }") +
                            layer("y", "Tile", "x", "tile_param { axis: 0 tiles: 4 }") +
                            layer("z", "Eltwise", "y", "bottom: 'steps'")),
            "nothing was refused");
  // As many classes as samples do not make rows of steps look like steps x samples.
  EXPECT_EQ(after_sequences(layer("x", "Reshape", "steps", "reshape_param { shape { dim: -1 dim: 4 } }") +
                            layer("y", "Softmax", "x")),
            "nothing was refused");
}

TEST_F(CaffeRefusals, ImageStepsThatWouldBeIgnoredAreRefused) {
  const auto of_source = [&](const std::string& rest) {
    return refusal([&] { load("layer { name: 'in' top: 'a' top: 'b' " + rest + " }"); });
  };
  const std::string list =
      "type: 'ImageData' image_data_param { batch_size: 1 is_color: true new_height: 6 new_width: 6 } ";
  EXPECT_THAT(of_source(list + "transform_param { resize_shorter: 4 }"),
              HasSubstr("either new_height or resize_shorter"));
  EXPECT_THAT(of_source(list + "transform_param { force_gray: true }"), HasSubstr("is_color contradicts"));
  EXPECT_THAT(of_source("type: 'CoSData' cos_data_param { batch_size: 1 top { name: 'a' } "
                        "top { name: 'b' type: RAW_IMAGE transform_param { resize_shorter: 4 } } }"),
              HasSubstr("an image that is the first top"));
}

TEST_F(CaffeRefusals, ShapesThatDoNotFitAreRefused) {
  EXPECT_THAT(of_layer("Slice", "top: 'y'"), HasSubstr("2 tops do not divide the 3 values"));
  EXPECT_THAT(of_layer("Slice", "top: 'y' slice_param { slice_point: 7 }"), HasSubstr("has no part [0, 7)"));
  EXPECT_THAT(of_layer("Reshape", "reshape_param { shape { dim: [0, -1, -1] } }"),
              HasSubstr("only one extent can be -1"));
  EXPECT_THAT(of_layer("Reshape", "reshape_param { shape { dim: [0, -1, 5] } }"), HasSubstr("cannot reshape 4x3x8x8"));
  EXPECT_THAT(of_layer("Reshape", "reshape_param { axis: 6 }"), HasSubstr("no such axes"));
  EXPECT_THAT(of_layer("Crop", "bottom: 'data' crop_param { offset: 1 }"), HasSubstr("has no part [1, 9)"));
  EXPECT_THAT(of_layer("Deconvolution", "convolution_param { num_output: 1 kernel_size: 1 pad: 4 }"),
              HasSubstr("leaves no output"));
  EXPECT_THAT(of_layer("SPP", "spp_param { pyramid_height: 99 }"),
              HasSubstr(":2: x: a pooling window lies wholly outside"));
  EXPECT_THAT(of_layer("HingeLoss", "bottom: 'data'"), HasSubstr("need 4 labels"));
  EXPECT_THAT(of_layer("ArgMax", "argmax_param { top_k: 4 axis: 1 }"), HasSubstr("the top 4 of 3"));
}

TEST_F(CaffeRefusals, BadOptionsAreRefusedAtTheirOwnLines) {
  const auto conv = [&](std::string_view fields) {
    return of_layer("Convolution", fmt::format("convolution_param {{ num_output: 4\n{} }}", fields));
  };
  EXPECT_THAT(conv("kernel_size: 3 group: 2"), HasSubstr("net.prototxt:3: x: 2 groups do not divide 3 channels"));
  EXPECT_THAT(conv("kernel_size: 9"), HasSubstr("net.prototxt:2: x: a kernel spanning 9 does not fit"));
  EXPECT_THAT(conv(""), HasSubstr(":2: x: kernel_size is missing"));
  EXPECT_THAT(conv("kernel_h: 3"), HasSubstr(":2: x: kernel_w is missing"));
  EXPECT_THAT(conv("kernel_size: [1, 2, 3]"), HasSubstr(":3: x: kernel_size has 3 values for 2 spatial axes"));
  EXPECT_THAT(conv("kernel_size: 3 pad: 1 pad_h: 1"), HasSubstr(":3: x: give either pad or pad_h and pad_w"));
  EXPECT_THAT(conv("kernel_size: 3 axis: 2"), HasSubstr(":3: x: the channels of a convolution must be on axis 1"));
  EXPECT_THAT(conv("kernel_size: 3 bias_filler { type: 'he' }"), HasSubstr(":3: x: there is no filler \"he\""));
  EXPECT_THAT(of_layer("Pooling", "pooling_param { kernel_size: 2 stride: 0 }"),
              HasSubstr("stride must be at least 1"));
  EXPECT_THAT(of_layer("Pooling", "pooling_param { kernel_size: 2 pool: STOCHASTIC }"), HasSubstr("STOCHASTIC"));
  EXPECT_THAT(of_layer("Pooling", "pooling_param { kernel_size: 20 }"), HasSubstr(":2: x: a window of 20x20 does not"));
  EXPECT_THAT(of_layer("InnerProduct", ""), HasSubstr(":2: x: num_output is missing"));
  EXPECT_THAT(of_layer("Softmax", "softmax_param { axis: 0 }"), HasSubstr("along the batch axis"));
  EXPECT_THAT(of_layer("Flatten", "flatten_param { axis: -5 }"), HasSubstr("4x3x8x8 has no axis -5"));
  EXPECT_THAT(of_layer("Scale", "scale_param { num_axes: 4 }"), HasSubstr("has no 4 axes from axis 1 on"));
  EXPECT_THAT(of_layer("Dropout", "dropout_param { dropout_ratio: 1 }"), HasSubstr(":2: x: the dropout ratio 1"));
  EXPECT_THAT(of_layer("Eltwise", "bottom: 'data' eltwise_param { coeff: 1 }"), HasSubstr("once for each bottom"));
  EXPECT_THAT(of_layer("ReLU", "include {} exclude {}"), HasSubstr("include rules or exclude rules"));
}

TEST_F(CaffeRefusals, BadWiringIsRefused) {
  EXPECT_THAT(of(layer("x", "ReLU", "dta")), HasSubstr(":2: x: no earlier layer of the TRAIN phase has the top dta"));
  EXPECT_THAT(of(layer("label", "ReLU", "data")), HasSubstr("another layer has the top label"));
  EXPECT_THAT(of_layer("Accuracy", ""), HasSubstr("takes at least 2 bottom"));
  EXPECT_THAT(of_layer("Eltwise", "bottom: 'label'"), HasSubstr("4x3x8x8 and 4 differ in shape"));
  EXPECT_THAT(of_layer("ReLU", "param {}"), HasSubstr("1 param entries for 0 blobs"));
  EXPECT_THAT(of_layer("ReLU", "loss_weight: [1, 2]"), HasSubstr("give loss_weight once for each top"));
  EXPECT_THAT(of(layer("x", "EuclideanLoss", "data", "bottom: 'data'") + layer("y", "ReLU", "x")),
              HasSubstr(":3: y: x is a mean over all workers"));
  EXPECT_THAT(of(dense("a", "data", 3) + layer("b", "ReLU", "label") +
                 layer("x", "Accuracy", "a", "bottom: 'b' accuracy_param { ignore_label: 0 }")),
              HasSubstr(":4: x: with an ignore_label"));
  EXPECT_THAT(of("state { phase: TEST }"), HasSubstr(":2: the net's state fixes its phase"));
}

TEST_F(CaffeRefusals, SharingMustAgree) {
  const auto first = dense("a", "data", 3, "param { name: 'w' lr_mult: 1 }");
  EXPECT_THAT(of(first + dense("b", "a", 3, "param { name: 'w' }")), HasSubstr(":3: b: blob 0 would be 3x3 here"));
  EXPECT_THAT(of(first + dense("b", "data", 3, "param { name: 'w' lr_mult: 2 }")), HasSubstr("both 1 and 2"));
  EXPECT_THAT(of(dense("a", "data", 3, "include { phase: TRAIN }") + dense("a", "data", 4, "include { phase: TEST }")),
              HasSubstr(":3: a: blob 0 would be 4x192 here"));
  EXPECT_THAT(of(layer("a", "Scale", "data") + "layer { name: 'a' type: 'Scale' bottom: 'a' top: 'a' }"),
              HasSubstr(":3: a: another layer with parameters has this name"));
}

TEST_F(CaffeRefusals, DataOptionsThatWeWouldIgnoreAreRefused) {
  const auto data = [&](std::string_view type, std::string_view rest) {
    const auto text = fmt::format("layer {{ name: 'in' type: '{}' top: 'a' top: 'b'\n{} }}", type, rest);
    return refusal([&] { bind_phases(load(text), images()); });
  };
  EXPECT_THAT(data("Data", ""), HasSubstr(":1: in: batch_size is missing"));
  EXPECT_THAT(data("Data", "data_param { batch_size: 1 new_width: 2 }"),
              ::testing::ContainsRegex(":2: .*\"new_width\""));
  EXPECT_THAT(data("Data", "data_param { batch_size: 1 } transform_param { mean_value: [1, 2] }"),
              HasSubstr(":2: in: 2 mean values do not fit 3 channels"));
  EXPECT_THAT(data("HDF5Data", "transform_param { scale: 2 }"),
              HasSubstr(":2: in: a HDF5Data layer takes no transform_param"));
  EXPECT_THAT(data("Input", "input_param { shape { dim: 1 dim: -3 } }"), HasSubstr("positive extents"));
  EXPECT_THAT(of("layer { type: 'Data' top: 'more' data_param { batch_size: 5 } }"), HasSubstr(":2: the batch is 5"));
}

}  // namespace
}  // namespace windlass::testing
