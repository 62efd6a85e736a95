#!/usr/bin/env bash
# Usage: vectorised_test.sh COMPILER FMT_INCLUDE_FOLDER
# One branch in a rule makes the update several times slower and changes no result, so this asks the compiler.
set -euo pipefail
report=$("$1" -std=c++20 -O3 -fopenmp -fno-math-errno -fno-trapping-math -fopt-info-vec-all -Isrc -Iinclude -I"$2" \
  -S -o /dev/null src/optim/optimizer.cpp 2>&1)
start=$(grep -n 'pragma omp simd reduction' src/optim/optimizer.cpp | cut -d: -f1)
verdicts=$(awk -F: -v start="$start" '$1 ~ /optimizer.cpp$/ && $2 >= start && $2 <= start + 10' <<<"$report")
grep -q 'loop vectorized' <<<"$verdicts"
if grep "couldn't vectorize loop" <<<"$verdicts"; then exit 1; fi
