# shellcheck shell=bash
# Gives a test script a scratch folder as its working directory, and assertions.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
scratch=$(realpath "$(mktemp -d)")
server=
trap '[[ ! $server ]] || kill "$server"; rm -rf "$scratch"' EXIT
cd "$scratch"

fail() { echo "FAILED: $*" >&2 && exit 1; }
skip() { echo "SKIPPED: $*" && exit 77; }

# Both leave the command's stdout and stderr in $output.
succeeds() { output=$("$@" 2>&1) || fail "$* failed: $output"; }
fails() { ! output=$("$@" 2>&1) || fail "$* succeeded: $output"; }

says() { [[ $output == *"$1"* ]] || fail "expected '$1' in: $output"; }
says_only() { [[ $output == "$1" ]] || fail "expected only '$1', not: $output"; }
says_one_line() { [[ $output != *$'\n'* ]] || fail "expected one line, not: $output"; }

# Enters a checkout with the real scripts and a program of one line, at a path with a space in it.
miniature_checkout() {
  [[ -e ${CONDA_PREFIX:-}/.complete ]] || skip "needs the environment that ./run makes"
  mkdir -p "$scratch/my checkout/src"
  cd "$scratch/my checkout"
  cp -r "$root"/{run,environment.yml,cmake,.ci,.clang-format,.clang-tidy,.ruff.toml,.mypy.ini} .
  cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.25)
project(miniature LANGUAGES C CXX)
include(cmake/Targets.cmake)
add_executable(windlass src/main.cpp)
END
  printf '#pragma once\n\ninline const char* greeting() { return "first"; }\n' >src/greeting.hpp
  printf '#include <cstdio>\n\n#include "greeting.hpp"\n\nint main() { std::puts(greeting()); }\n' >src/main.cpp

  # A cache of its own that borrows the installed environments, and no way to the real program.
  mkdir -p "$scratch/cache/windlass"
  ln -s "${CONDA_PREFIX%/*}"/env-* "$scratch/cache/windlass"
  export WINDLASS_CUDA=off XDG_CACHE_HOME=$scratch/cache PATH=${PATH//"$root/"/"$scratch/none/"}
  unset "${!OMPI_@}" "${!PRTE_@}" "${!SLURM_@}"
}
