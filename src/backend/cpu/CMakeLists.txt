find_package(dnnl 3 REQUIRED)
find_package(hwy 1.2 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

windlass_library(cpu
  SOURCES batch_norm.cpp chain.cpp classify.cpp cpu_backend.cpp dense.cpp elementwise.cpp indexing.cpp
          kernel_choice.cpp library_version.cpp lrn.cpp onednn.cpp peak.cpp per_sample.cpp pool_taps.cpp pooling.cpp product.cpp team.cpp
          depthwise.cpp group_norm.cpp resample.cpp tall_product.cpp conv/volume.cpp
          conv/convolution.cpp conv/cost_model.cpp conv/direct.cpp conv/filters.cpp conv/grouped.cpp
          conv/sparse_gradient.cpp conv/unstrided.cpp conv/winograd.cpp conv/winograd_pass.cpp conv/winograd_transforms.cpp
  PUBLIC windlass_backend
  PRIVATE DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX)

# One binary serves AVX-512, AVX2 and NEON, plus a plain 128-bit target for older CPUs. The kernels' register tiles need
# vectors of a fixed size, which rules out SVE.
target_compile_definitions(windlass_cpu PUBLIC
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")
