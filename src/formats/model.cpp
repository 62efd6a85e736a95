#include "formats/model.hpp"

#include "base/fail.hpp"
#include "formats/caffe/caffe_model.hpp"
#include "formats/onnx/onnx_model.hpp"

namespace windlass {

std::unique_ptr<Model> load_model(const ModelSpec& spec, std::uint64_t seed) {
  if (onnx::is_onnx(spec.train.path)) return onnx::load_model(spec.train.path, spec.objective, seed);
  if (spec.train.path.ends_with(".pt") || spec.train.path.ends_with(".pth"))
    refuse("{}: is one of PyTorch's own files; make an ONNX model with windlass_torch.export", spec.train.path);
  if (!spec.objective.losses.empty() || !spec.objective.metrics.empty()) {
    refuse("{}: a Caffe net has losses of its own; --loss and --metric are for ONNX models", spec.train.path);
  }
  return caffe::load_model(spec, seed);
}

}  // namespace windlass
