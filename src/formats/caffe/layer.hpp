#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/caffe/blobs.hpp"
#include "formats/caffe/prototxt.hpp"
#include "formats/model.hpp"

namespace windlass::caffe {

using Tops = std::vector<TensorId>;

/// The `param` entries of a phase that have a name, by that name.
using SharedParams = std::multimap<std::string, Block>;

/// What all the layers of one phase work on while they are lowered.
struct Assembly {
  Net net;
  Phase phase = Phase::train;
  std::int64_t own_batch = 1;  // the batch size in the file
  RandomKey key;
  BlobRegistry& registry;
  SharedParams shared_params;

  std::int64_t batch() const { return net.graph[net.positions].count(); }
};

/// Where a blob has its samples. Workers divide them, so no layer may mix them.
enum class Samples : std::uint8_t {
  absent,      // it comes from parameters alone
  leading,     // along axis 0, one after another
  stacked,     // the same several times over, from a Concat or Tile on that axis
  by_step,     // steps x samples
  flat_steps,  // those two axes as one
};

/// One layer while it is lowered to the graph's ops.
struct Layer {
  Assembly& assembly;
  Block block;
  std::string name;
  Phase phase = Phase::train;  // the net's, unless the layer sets its own
  RandomKey key;
  std::vector<TensorId> bottoms;
  std::vector<LayerBlobs::Blob> blobs;  // those that `parameter` has handed out
  std::vector<Samples> bottom_samples;
  Samples samples = Samples::absent;  // of the first bottom that has any; a layer that moves them sets its tops'
  std::optional<Metric> metric;       // set by a layer whose first top is a loss or a score

  Graph& graph() const { return assembly.net.graph; }
  Shape shape(TensorId x) const { return graph()[x].shape; }
  bool time_major() const { return samples == Samples::by_step; }
  TensorId apply(Op op, std::vector<TensorId> inputs) const;

  /// Adds no node if x has that shape already.
  TensorId reshape(TensorId x, const Shape& wanted) const;
  TensorId stop_gradient(TensorId x) const;

  /// Steps x samples from samples x steps, or back.
  TensorId swap_leading_axes(TensorId x) const;

  /// x with all axes but the first joined.
  TensorId rows_of(TensorId x) const;

  // Operands have one rank, and broadcast.
  TensorId unary(op::UnaryFunction function, TensorId x, float alpha = 0) const;
  TensorId add(TensorId a, TensorId b) const;
  TensorId subtract(TensorId a, TensorId b) const;
  TensorId multiply(TensorId a, TensorId b) const;
  TensorId with_number(op::BinaryFunction function, TensorId x, float number) const;

  /// scale * x + shift, in as few nodes as that needs.
  TensorId affine(TensorId x, float scale, float shift = 0) const;

  /// Sums over the axes from `first` on, which keep an extent of 1.
  TensorId sum_from(TensorId x, int first) const;

  /// `value`, with `slope` as its derivative by x and no other gradient: for where Caffe's is not the true one.
  TensorId with_slope(TensorId value, TensorId slope, TensorId x) const;

  /// The field whose values x holds unchanged, if there is one.
  std::optional<std::size_t> field_behind(TensorId x) const;

  /// The axis of the first bottom that `field` names, counting from the end if it is negative.
  int axis(const Block& options, std::string_view field = "axis") const;

  /// The same, refusing the batch axis: the result would depend on how workers divide the batch.
  int sample_axis(const Block& options, std::string_view field = "axis") const;

  /// A sum that counts once for each of the file's batches, whatever batch is being built.
  TensorId once_per_own_batch(TensorId sum) const;

  /// The layer's next blob.
  TensorId parameter(const Shape& blob_shape, const Filler& filler, Parameter::Kind kind = Parameter::Kind::trained);

  /// The same, for a trained blob with a filler block.
  TensorId learned(const Shape& blob_shape, const Block& filler);
};

struct LayerType {
  struct Count {
    int least = 1;
    int most = 1;
  };
  std::string_view name;
  Tops (*lower)(Layer&) = nullptr;
  Count bottoms;
  Count tops;
};

inline constexpr int kAnyNumber = 1 << 16;

std::span<const LayerType> weighted_layers();
std::span<const LayerType> recurrent_layers();
std::span<const LayerType> element_layers();
std::span<const LayerType> region_layers();
std::span<const LayerType> shape_layers();
std::span<const LayerType> loss_layers();

/// Null for the data and input layers, and for a type that we lack.
const LayerType* find_layer_type(std::string_view name);

/// Reads a filler block for a blob of this shape.
Filler read_filler(const Block& filler, const Shape& shape);

/// The kernel, stride and padding of a convolution or pooling block. A kernel that the block omits is `otherwise`.
op::Window read_window(const Block& options, const Shape& input, const std::optional<Shape>& otherwise = {});

/// `field`, given once or once per axis, for each of `axes` axes.
Shape per_axis(const Block& options, std::string_view field, std::size_t axes, std::int64_t otherwise);

/// Identifies a transform's mean_file by its contents, since its path may change.
std::string describe_mean(const Block& transform, const BlobRegistry& registry);

/// A data layer's top for this feed: floats, with `transform` (a transform_param) applied if there is one.
TensorId preprocess(const Layer& layer, TensorId feed, const std::optional<Block>& transform);

}  // namespace windlass::caffe
