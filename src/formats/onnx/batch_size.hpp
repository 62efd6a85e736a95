#pragma once

#include "formats/onnx/rebatch.hpp"

namespace windlass::onnx {

/// From two drafts of one model at different batches: refuses a node that computes with the batch's size, or with a
/// sample's place in it. Both depend on how workers share the batch.
void require_no_use_of_batch_size(const Draft& one, const Draft& other);

}  // namespace windlass::onnx
