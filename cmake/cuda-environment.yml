# What `WINDLASS_CUDA=conda ./run build` installs beside the main environment. CUDA 13 needs driver 580 or later.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.0
  - cuda-nvcc-impl # nvcc without a second host compiler
  - cuda-cudart-dev
  - cuda-cudart-static
  - libcublas-dev
  - libcudnn-dev=9
  - nccl=2
