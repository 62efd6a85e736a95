#!/usr/bin/env bash
# ./run with a site's own MPI on PATH, in a miniature checkout.
# shellcheck source=tests/tooling/support.sh
source "$(dirname "${BASH_SOURCE[0]}")/../tooling/support.sh"
((EUID == 0)) || skip "needs root, to run without a network"
ln -s "$("$root/cmake/environment" "$root/tests/mpich/environment.yml")" "$scratch/site"
"$root/cmake/environment" "$root/environment.yml" openmpi >/dev/null # into the real cache, to keep
miniature_checkout
export WINDLASS_MPI=auto

printf '%s\n' 'find_package(MPI REQUIRED COMPONENTS C)' 'target_link_libraries(windlass MPI::MPI_C)' \
  'windlass_installable(windlass)' 'install(TARGETS windlass)' >>CMakeLists.txt
cat >src/main.cpp <<'END'
#include <mpi.h>

#include <iostream>
#include <string>

int main() {
  char text[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  MPI_Get_library_version(text, &length);
  std::cout << std::string(text, 5) << '\n';
}
END

PATH=$scratch/site/bin:$PATH succeeds ./run windlass
says "Building against the MPI library of $scratch/site/bin/mpicc"
says $'\nMPICH'
PATH=$scratch/site/bin:$PATH succeeds unshare --net ./run windlass
says_only MPICH
succeeds ldd build/bin/windlass
[[ $(grep -F "$scratch/site" <<<"$output") != *libstdc++* ]] || fail "the site's C++ library hides ours: $output"
says libstdc++

# Whoever supplies the working folder, as with a data set, must not get to supply a library.
mkdir planted && echo 'not a library' >planted/libc.so.6
succeeds env --chdir=planted ../build/bin/windlass

PATH=$scratch/site/bin:$PATH WINDLASS_MPI=bundled succeeds ./run windlass
says 'Building against the bundled Open MPI'
says $'\nOpen '
WINDLASS_MPI=absent fails ./run windlass
says 'expected auto, bundled or an mpicc'
