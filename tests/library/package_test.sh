#!/usr/bin/env bash
# package_test.sh install|archive|fetch SOURCE BUILD: uses Windlass as those do who have no checkout of it.
set -euo pipefail

how=$1 source=$2 build=$3
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() { echo "FAILED: $*" >&2 && exit 1; }
cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }

# configure SOURCE BUILD [OPTION...], with the tools and settings of the build that is under test
configure() {
  local name options=()
  for name in CMAKE_C_COMPILER CMAKE_CXX_COMPILER CMAKE_BUILD_TYPE CMAKE_PREFIX_PATH CMAKE_COMPILE_WARNING_AS_ERROR; do
    options+=("-D$name=$(cached $name)")
  done
  cmake --log-level=WARNING -S "$1" -B "$2" -G "$(cached CMAKE_GENERATOR)" "${options[@]}" "${@:3}"
}

on_ranks() { timeout 200 "$(cached MPIEXEC_EXECUTABLE)" -n "$@"; }

check_kmeans() {
  printf '%s\n' '0 0' '2 0' '10 10' '10 14' >points.txt
  [[ $(on_ranks 2 "$1" points.txt 2) == $'1 0\n10 12' ]] || fail "$1 does not find the two centres"
}

check_find_package() {
  configure "$1/share/windlass/examples" examples -Dwindlass_ROOT="$1"
  grep -qF "windlass_DIR:PATH=$1/" examples/CMakeCache.txt || fail "another Windlass was found"
  cmake --build examples --target kmeans
  check_kmeans examples/kmeans
}

# train PREFIX OUT SERVERS LAUNCHER...
train() {
  local prefix=$1 out=$2 servers=$3
  "${@:4}" "$prefix/bin/windlass" train --solver "$prefix/share/windlass/data/lenet_solver.prototxt" --iters 10 \
    --servers "$servers" --device cpu --out "$out"
  [[ -s $out/model.caffemodel ]] || fail "$out has no model"
  grep -q '"iterations": 10,' "$out/summary.json" || fail "$out did not take its steps"
}

# Every library that FILE loads without any environment, by its path.
libraries_of() { env -i "$(command -v ldd)" "$1" | sed -n 's/.* => \(.*\) (0x.*/\1/p; /not found/p'; }

case $how in
  install)
    cmake --install "$build" --prefix first >/dev/null
    mv first moved
    ! libraries_of moved/bin/windlass | grep -F -e "$build" -e 'not found' || fail "the program needs the build"
    ! grep -rlF -e "$source" -e "$scratch" moved/lib/cmake || fail "the package names the checkout or its first place"
    train "$scratch/moved" alone 0 env -i
    check_find_package "$scratch/moved"
    ;;
  archive)
    cpack --config "$build/CPackConfig.cmake" -B packed
    mkdir unpacked && tar -xzf packed/windlass-*.tar.gz -C unpacked --strip-components=1 && rm -r packed
    for file in unpacked/bin/windlass unpacked/lib/libwindlass.so; do
      ! libraries_of "$file" | grep -vE "^$scratch/unpacked/|^(/usr)?/lib[^ ]*/lib(anl|c|dl|m|mvec|pthread|resolv|rt|util)\.so" ||
        fail "$file needs more of the machine than its C library"
    done
    train "$scratch/unpacked" alone 0 env -i
    train "$scratch/unpacked" served 1 on_ranks 3
    check_find_package "$scratch/unpacked"
    ;;
  fetch)
    command -v git >/dev/null || { echo "skipped: git is not installed" && exit 77; }
    # A repository of the files as they are now, committed or not.
    mkdir origin && cp -r "$source"/{CMakeLists.txt,apps,cmake,include,src} origin
    git -C origin init -q -b main && git -C origin add -A
    git -C origin -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm "Add Windlass"
    export CCACHE_BASEDIR=$scratch/windlass
    configure "$source/tests/library/fetched" fetched -DURL="file://$scratch/origin" -DCHECKOUT="$scratch/windlass" \
      -DCOMPILER_CACHE="$(cached CMAKE_CXX_COMPILER_LAUNCHER)" -DWINDLASS_CUDA=OFF
    cmake --build fetched --target kmeans --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
    check_kmeans fetched/kmeans
    ;;
  *) fail "no such test: $how" ;;
esac
