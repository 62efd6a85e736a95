// The ops that are our own kernels.

#include "backend/cuda/lowering.hpp"

#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "graph/layouts.hpp"

namespace windlass::cuda {
namespace {

Walk walk_of(const Tensor& y, const Tensor& a, const Tensor& b) {
  return make_walk(y.shape, {strides_of(y), strides_of(a), strides_of(b)});
}

template <typename Function>
Launches map(const Site& site, Function function) {
  const Walk walk = walk_of(site.output(), site.input(0), site.input(site.has_input(1) ? 1 : 0));
  return
      [=](const Frame& f) { f.launch(Map<Function>{walk.count, walk, function, f.output(), f.input(0), f.input(1)}); };
}

Launches lower(Site& site, const op::Unary& unary) { return map(site, UnaryFunction{unary}); }
Launches lower(Site& site, const op::UnaryGrad& grad) { return map(site, FunctionOfTwo<op::UnaryGrad>{grad}); }
Launches lower(Site& site, const op::Binary& binary) { return map(site, FunctionOfTwo<op::Binary>{binary}); }
Launches lower(Site& site, const op::Copy& /*copy*/) { return map(site, CopyFunction{}); }
Launches lower(Site& site, const op::Sum& /*sum*/) { return lower_sum(site, 0, 0, site.output()); }

/// The host then sums the output in place.
Launches lower(Site& site, const op::SumOverWorkers& /*sum*/) { return map(site, CopyFunction{}); }

Launches lower(Site& /*site*/, const op::Reshape& /*reshape*/) {
  expect(false, "a plan has no Reshape nodes");
  return {};
}

Launches lower(Site& site, const op::Blend& blend) {
  const Walk walk = walk_of(site.input(0), site.input(0), site.input(1));
  return [=](const Frame& f) {
    f.launch(Map<maths::Blend>{walk.count, walk, {blend}, f.input(0), f.input(0), f.input(1)});
  };
}

Launches lower(Site& site, const op::Slice& slice) {
  const Walk walk = walk_of(site.output(), site.input(0), site.input(0));
  const std::int64_t first = slice.begin * strides_of(site.input(0))[slice.axis];
  return [=](const Frame& f) { f.launch(Map<CopyFunction>{walk.count, walk, {}, f.output(), f.input(0).from(first)}); };
}

Launches lower(Site& site, const op::Concat& concat) {
  std::vector<std::pair<Walk, std::int64_t>> parts;
  const Shape y_strides = strides_of(site.output());
  std::int64_t first = 0;
  for (const TensorId id : site.node.inputs) {
    const Tensor& x = site.plan.graph[id];
    parts.emplace_back(make_walk(x.shape, {y_strides, strides_of(x)}), first);
    first += x.shape[concat.axis] * y_strides[concat.axis];
  }
  return [=](const Frame& f) {
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const auto& [walk, to] = parts[i];
      f.launch(Map<CopyFunction>{walk.count, walk, {}, f.output().from(to), f.input(i)});
    }
  };
}

Launches lower(Site& site, const op::Transpose& transpose) {
  const Walk walk =
      make_walk(site.output().shape, {strides_of(site.output()), strides_of(site.input(0), transpose.axes)});
  return [=](const Frame& f) { f.launch(Map<CopyFunction>{walk.count, walk, {}, f.output(), f.input(0)}); };
}

Launches lower(Site& site, const op::Gather& gather) {
  return [g = GatherGeometry(site.input(0).shape, gather.axis, site.input(1))](const Frame& f) {
    f.launch(GatherRows{g.outer * g.picks * g.inner, g, f.input(0), f.input(1), f.output()});
  };
}

Launches lower(Site& site, const op::ScatterAdd& scatter) {
  return [g = GatherGeometry(scatter.input_shape, scatter.axis, site.input(1))](const Frame& f) {
    f.launch(ScatterRows{g.outer * g.rows * g.inner, g, f.input(0), f.input(1), f.output()});
  };
}

Launches lower(Site& site, const op::Resample& /*resample*/) {
  return [g = ResampleGeometry(site.plan.graph, site.node), count = site.output().count()](const Frame& f) {
    f.launch(ResampleAxis{count, g, f.input(0), f.input(1), f.input(2), f.input(3), f.output()});
  };
}

Launches lower(Site& site, const op::GroupNorm& norm) {
  const Tensor& x = site.input(0);
  const std::int64_t groups = site.output(1).count();
  const Reduction moments(site.scratch, shape_reduction(groups, x.count() / groups, false));
  return [=, count = x.count(), channels = x.shape[1], size = x.count() / x.shape[0]](const Frame& f) {
    const GroupInput in{norm, channels, size / channels, f.input(0), f.output(1), f.output(2), f.input(1), f.input(2)};
    moments(f, GroupMoments{{}, in});
    f.launch(GroupNormForward{count, in, f.output()});
  };
}

Launches lower(Site& site, const op::GroupNormGrad& grad) {
  const Tensor& x = site.input(1);
  const std::int64_t groups = site.input(2).count();
  const Reduction over_groups(site.scratch, shape_reduction(groups, x.count() / groups, false));
  const Reduction over_pixels(site.scratch, shape_reduction(x.shape[1], x.count() / x.shape[1], true));
  const std::int64_t offset = site.scratch.add(groups * static_cast<std::int64_t>(sizeof(Pair)));
  return [=, count = x.count(), channels = x.shape[1], size = x.count() / x.shape[0]](const Frame& f) {
    const GroupInput in{grad.norm,  channels,   size / channels, f.input(1),
                        f.input(2), f.input(3), f.input(4),      f.input(5)};
    auto* means = reinterpret_cast<Pair*>(f.scratch + offset);
    over_groups(f, GroupGradientMeans{{}, in, f.input(0), means});
    over_pixels(f, GroupChannelSums{{}, in, f.input(0), f.output(1), f.output(2)});
    f.launch(GroupNormBackward{count, in, means, f.input(0), f.output()});
  };
}

Launches lower(Site& site, const op::TopK& top) {
  return [=, scores = class_scores(site.input(0).shape, {top.axis})](const Frame& f) {
    f.launch(TopValues{scores.places, scores, top.k, f.input(0), f.output(0), f.output(1)});
  };
}

Launches lower(Site& site, const op::Lrn& lrn) {
  return [=, count = site.output().count(), channels = site.output().shape[1]](const Frame& f) {
    f.launch(LrnForward{count, {lrn, channels, f.input(0)}, f.output()});
  };
}

Launches lower(Site& site, const op::LrnGrad& grad) {
  return [=, count = site.output().count(), channels = site.output().shape[1]](const Frame& f) {
    f.launch(LrnBackward{count, {grad.lrn, channels, f.input(1)}, f.input(0), f.output()});
  };
}

Launches lower(Site& site, const op::Pool& pool) {
  return [windows = PoolWindows{{pool, site.input(0).shape}}, count = site.output().count()](const Frame& f) {
    f.launch(PoolForward{count, windows, f.input(0), f.output(), data_of<std::int32_t>(f.output(1))});
  };
}

Launches lower(Site& site, const op::PoolGrad& grad) {
  return [windows = PoolWindows{{grad.pool, grad.input_shape}}, count = site.output().count()](const Frame& f) {
    f.launch(PoolBackward{count, windows, f.input(0), f.output(), data_of<std::int32_t>(f.input(1))});
  };
}

Launches lower(Site& site, const op::Dropout& dropout) {
  const Tensor& x = site.input(0);
  const std::int64_t size = x.count() / x.shape[0];
  return [=, count = x.count(), width = lies_as(x, Layout::plain) ? size : x.shape[1]](const Frame& f) {
    f.launch(DropOut{count, size, width, dropout, data_of<std::int64_t>(f.input(1)), f.input(0), f.output()});
  };
}

Launches lower(Site& site, const op::Preprocess& /*preprocess*/) {
  const PreprocessGeometry geometry(site.plan.graph, site.node);
  return [=, bytes = site.input(0).type == ElementType::u8](const Frame& f) {
    f.launch(PreprocessPixels{geometry.batch * geometry.height * geometry.width, geometry, f.input(0).data, bytes,
                              data_of<std::int64_t>(f.input(1)), f.input(2), f.output()});
  };
}

Launches softmax(Site& site, const maths::ClassScores& scores, std::size_t output) {
  const Reduction over_classes(site.scratch, shape_reduction(scores.places, scores.classes, scores.inner > 1));
  const std::int64_t offset = site.scratch.add(scores.places * static_cast<std::int64_t>(sizeof(Pair)));
  return [=](const Frame& f) {
    auto* sums = reinterpret_cast<Pair*>(f.scratch + offset);
    over_classes(f, SoftmaxSums{scores, f.input(0), sums});
    f.launch(SoftmaxForward{scores.places * scores.classes, scores, sums, f.input(0), f.output(output)});
  };
}

Launches lower(Site& site, const op::Softmax& op) {
  return softmax(site, class_scores(site.input(0).shape, {op.axis}), 0);
}

Launches lower(Site& site, const op::CrossEntropy& loss) {
  const maths::ClassScores scores = class_scores(site.input(0).shape, loss.classes);
  const Launches probabilities = softmax(site, scores, 1);
  const Reduction over_places(site.scratch, shape_reduction(1, scores.places, false));
  return [=](const Frame& f) {
    probabilities(f);
    over_places(f, LabelSum{{}, scores, 0, data_of<float>(f.output(1)), f.input(1), f.output()});
  };
}

Launches lower(Site& site, const op::TopKHits& hits) {
  const maths::ClassScores scores = class_scores(site.input(0).shape, hits.classes);
  const Reduction over_places(site.scratch, shape_reduction(1, scores.places, false));
  return [=](const Frame& f) {
    over_places(f, LabelSum{{}, scores, hits.k, data_of<float>(f.input(0)), f.input(1), f.output()});
  };
}

Launches lower(Site& site, const op::CrossEntropyGrad& grad) {
  return [scores = class_scores(site.input(1).shape, grad.classes)](const Frame& f) {
    f.launch(
        CrossEntropyBackward{scores.places * scores.classes, scores, f.input(0), f.input(1), f.input(2), f.output()});
  };
}

}  // namespace

Launches lower_sum(Site& site, std::size_t input, std::size_t output, const Tensor& y) {
  const Tensor& x = site.input(input);
  Shape summed_extents = x.shape;
  for (int axis = 0; axis < x.rank(); ++axis) summed_extents[axis] /= y.shape[axis];
  const Walk kept = make_walk(y.shape, {strides_of(x), strides_of(y)});
  const Walk summed = make_walk(summed_extents, {strides_of(x)});
  const bool outputs_adjacent = kept.strides[kept.axes - 1].of[0] == 1;
  const Reduction sum(site.scratch, shape_reduction(kept.count, summed.count, outputs_adjacent));
  return [=](const Frame& f) { sum(f, SumOverAxes{{}, kept, summed, f.input(input), f.output(output)}); };
}

Launches lower(Site& site) {
  return std::visit([&](const auto& op) { return lower(site, op); }, site.node.op);
}

}  // namespace windlass::cuda
