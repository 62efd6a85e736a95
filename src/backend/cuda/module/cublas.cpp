#include "backend/cuda/module/cublas.hpp"

#include <cstdint>
#include <memory>

namespace windlass::cuda {
namespace {

/// What NVIDIA recommends from Hopper on.
constexpr std::uint64_t kMostScratchBytes = std::uint64_t{32} << 20U;

using OwnedLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

void check_cublas(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("cuBLASLt, ") + doing + ": " + cublasLtGetStatusString(status));
}

/// `T` must be the type that cublasLt.h gives for the attribute.
template <typename T, typename Setter, typename Owner, typename Attribute>
void set(Setter setter, const Owner& owner, Attribute attribute, std::type_identity_t<T> value) {
  check_cublas(setter(owner.get(), attribute, static_cast<const void*>(&value), sizeof(T)), "describing a product");
}

void describe(OwnedLayout& layout, const MatrixProduct::Matrix& matrix, std::int64_t batch) {
  check_cublas(cublasLtMatrixLayoutCreate(layout.out(), matrix.half ? CUDA_R_16BF : CUDA_R_32F, matrix.rows,
                                          matrix.columns, matrix.rows),
               "describing a matrix");
  if (batch == 1) return;
  const auto setter = cublasLtMatrixLayoutSetAttribute;
  set<std::int32_t>(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
  set<std::int64_t>(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
}

cublasLtEpilogue_t epilogue_of(const MatrixProduct& request) {
  if (request.bias) return request.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  return request.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
}

struct Product {
  explicit Product(const MatrixProduct& request) {
    const auto compute = request.precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    check_cublas(cublasLtMatmulDescCreate(operation.out(), compute, CUDA_R_32F), "describing a product");
    const auto setter = cublasLtMatmulDescSetAttribute;
    set<std::int32_t>(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA, request.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<std::int32_t>(setter, operation, CUBLASLT_MATMUL_DESC_TRANSB, request.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<std::uint32_t>(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(request));
    describe(a, request.a, request.batch);
    describe(b, request.b, request.batch);
    describe(d, request.d, request.batch);
  }

  void set_bias(const void* bias) const {
    set<const void*>(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
  OwnedLayout a, b, d;
  cublasLtMatmulHeuristicResult_t choice{};
};

}  // namespace

Cublas::Cublas(cudaStream_t stream) : stream_(stream) { check_cublas(cublasLtCreate(handle_.out()), "starting"); }

std::optional<Routine> Cublas::prepare(const MatrixProduct& request) {
  const auto product = std::make_shared<Product>(request);
  // The heuristics read nothing of this pointer but its alignment.
  if (request.bias) product->set_bias(reinterpret_cast<const void*>(kOperandAlignment));  // NOLINT(*-no-int-to-ptr)

  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> limits;
  check_cublas(cublasLtMatmulPreferenceCreate(limits.out()), "describing a product");
  const auto setter = cublasLtMatmulPreferenceSetAttribute;
  set<std::uint64_t>(setter, limits, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostScratchBytes);
  // The other schemes for split sums would round their parts to the output's type.
  set<std::uint32_t>(setter, limits, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                     CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  for (const auto operand : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                             CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    set<std::uint32_t>(setter, limits, operand, static_cast<std::uint32_t>(request.alignment));
  }

  int found = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(handle_.get(), product->operation.get(), product->a.get(), product->b.get(),
                                     product->d.get(), product->d.get(), limits.get(), 1, &product->choice, &found);
  // An epilogue that does not go with these types or this batch may be reported either way.
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return {};
  check_cublas(status, "choosing an algorithm");
  if (found == 0) return {};

  const auto run = [this, product, bias = request.bias](const Operands& operands, void* scratch) {
    constexpr float kOne = 1;
    constexpr float kZero = 0;
    if (bias) product->set_bias(operands[3]);
    check_cublas(
        cublasLtMatmul(handle_.get(), product->operation.get(), &kOne, operands[0], product->a.get(), operands[1],
                       product->b.get(), &kZero, operands[2], product->d.get(), operands[2], product->d.get(),
                       &product->choice.algo, scratch, product->choice.workspaceSize, stream_),
        "multiplying");
  };
  return Routine{run, static_cast<std::int64_t>(product->choice.workspaceSize)};
}

}  // namespace windlass::cuda
