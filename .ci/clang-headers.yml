# Clang's built-in headers (stddef.h, immintrin.h): clang-tidy needs them, and only the compiler's package has them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-22
