#pragma once

#include <cstdint>
#include <variant>

#include "backend/cuda/kernels/batch_norm.hpp"
#include "backend/cuda/kernels/classify.hpp"
#include "backend/cuda/kernels/elementwise.hpp"
#include "backend/cuda/kernels/group_norm.hpp"
#include "backend/cuda/kernels/indexing.hpp"
#include "backend/cuda/kernels/lrn.hpp"
#include "backend/cuda/kernels/training.hpp"
#include "backend/cuda/kernels/windows.hpp"

namespace windlass::cuda {

/// Every kernel of ours, with its arguments. The module compiles each for the GPU.
using Kernel = std::variant<
    Map<CopyFunction>, Map<UnaryFunction>, Map<FunctionOfTwo<op::UnaryGrad>>, Map<FunctionOfTwo<op::Binary>>,
    Map<maths::Blend>, Epilogue, Reduce<SumOverAxes>, DropOut, PreprocessPixels, PoolForward, PoolBackward, ConvForward,
    ConvBackward, Reduce<ConvWeightSums>, Reduce<NormMoments>, NormForward, RecoverVariance, Reduce<NormGradientSums>,
    NormBackward, Reduce<SoftmaxSums>, SoftmaxForward, Reduce<LabelSum>, CrossEntropyBackward, BeginStep,
    PickRows<std::uint8_t>, PickRows<std::uint32_t>, Reduce<ClipNorm>, Update<rules::Sgd>, Update<rules::Nesterov>,
    Update<rules::AdaGrad>, Update<rules::RmsProp>, Update<rules::AdaDelta>, Update<rules::Adam>, GatherRows,
    ScatterRows, TopValues, LrnForward, LrnBackward, ResampleAxis, Reduce<GroupMoments>, GroupNormForward,
    Reduce<GroupGradientMeans>, Reduce<GroupChannelSums>, GroupNormBackward>;

}  // namespace windlass::cuda
