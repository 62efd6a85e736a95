// The ops whose randomness follows each sample's position in the stream.

#include <type_traits>

#include "backend/cpu/kernel.hpp"
#include "backend/geometry.hpp"
#include "graph/layouts.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/per_sample.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace windlass::cpu::HWY_NAMESPACE {
namespace {

Kernel dropout_kernel(const Site& site) {
  const Tensor& tensor = site.input(0);
  const std::int64_t size = tensor.count() / tensor.shape[0];
  // Channels-last, element j of row r has the row-major index j * rows + r. A plain sample is one row.
  const std::int64_t width = lies_as(tensor, Layout::plain) ? size : tensor.shape[1];
  const auto rows = static_cast<std::uint32_t>(size / width);
  const auto run = [=](const Frame& frame) HWY_ATTR {
    frame.team.split(frame.samples, kElementsPerThread / size, [&](Range samples, int) HWY_ATTR {
      for (std::int64_t n = samples.begin; n < samples.end; ++n) {
        const maths::DropoutMask mask(site.op<op::Dropout>(), frame.at<std::int64_t>(site.node.input(1))[n]);
        for (std::uint32_t r = 0; r < rows; ++r) {
          const float* x = frame.at(site.node.input(0)) + n * size + r * width;
          float* y = frame.at(site.node.output(0)) + n * size + r * width;
          for (std::int64_t j = 0; j < width; ++j) y[j] = x[j] * mask(static_cast<std::uint32_t>(j) * rows + r);
        }
      }
    });
  };
  return {.name = "dropout", .run = run, .streamed = site.node.tensors()};
}

template <typename Raw>
void preprocess_sample(const PreprocessGeometry& geometry, std::int64_t position, const Raw* HWY_RESTRICT raw,
                       const float* HWY_RESTRICT mean, float* HWY_RESTRICT y) {
  const auto crop = geometry.crop_at(position);
  const bool mean_per_pixel = mean != nullptr && !geometry.mean_per_channel;
  const float scale = geometry.scale;
  const std::int64_t width = geometry.width;
  const std::int64_t in_step = crop.mirrored ? -1 : 1;
  const std::int64_t out_step = geometry.channels_last ? geometry.channels : 1;
  for (std::int64_t row = 0; row < geometry.height; ++row) {
    for (std::int64_t c = 0; c < geometry.channels; ++c) {
      const std::int64_t from = geometry.source(crop, c, row, 0);
      float* out = y + (geometry.channels_last ? row * width * out_step + c : (c * geometry.height + row) * width);
      const float level = geometry.mean_per_channel ? mean[c] : 0;
      for (std::int64_t x = 0; x < width; ++x) {
        const std::int64_t at = from + x * in_step;
        out[x * out_step] = (static_cast<float>(raw[at]) - (mean_per_pixel ? mean[at] : level)) * scale;
      }
    }
  }
}

template <typename Raw>
Kernel preprocess_kernel(const Site& site) {
  const PreprocessGeometry geometry(site.graph, site.node);
  const std::int64_t size = site.output().count() / geometry.batch;
  const auto run = [=](const Frame& frame) {
    const Node& node = site.node;
    frame.team.split(frame.samples, kElementsPerThread / size, [&](Range samples, int) {
      for (std::int64_t n = samples.begin; n < samples.end; ++n) {
        preprocess_sample(geometry, frame.at<std::int64_t>(node.input(1))[n],
                          frame.at<Raw>(node.input(0)) + n * geometry.raw_count(), frame.at(node.input(2)),
                          frame.at(node.output(0)) + n * size);
      }
    });
  };
  const Node& node = site.node;
  return {"preprocess", run, 0, {node.input(0), node.input(1), node.output(0)}, {node.input(2)}};
}

Kernel build(const Site& site) {
  if (site.node.is<op::Dropout>()) return dropout_kernel(site);
  return site.input(0).type == ElementType::u8 ? preprocess_kernel<std::uint8_t>(site) : preprocess_kernel<float>(site);
}

}  // namespace
}  // namespace windlass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace windlass::cpu {

HWY_EXPORT(build);
Kernel per_sample_kernel(const Site& site) { return HWY_DYNAMIC_DISPATCH(build)(site); }

}  // namespace windlass::cpu
#endif
