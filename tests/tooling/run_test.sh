#!/usr/bin/env bash
# ./run, in a miniature checkout.
# shellcheck source=tests/tooling/support.sh
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"
miniature_checkout

test_builds_the_program_when_a_command_needs_it() {
  echo windlass >script
  [[ $(./run bash script) == first ]] || fail "a script did not get the program, or the build wrote to stdout"
  succeeds ./run windlass
  says_only first

  sed -i s/first/second/ src/greeting.hpp
  succeeds ./run bash -c 'cd / && windlass'
  says second

  echo broken >>src/main.cpp
  fails ./run windlass
  says 'main.cpp'
  succeeds ./run clang-format --version
  succeeds ./run ninja -C build -t query windlass
}

test_runs_commands_as_the_caller_would() {
  echo 'not cmake' >CMakeLists.txt
  cd src
  succeeds ../run bash -c 'pwd; printf "[%s]" "$@"; cat' - 'a b' '' '*' <<<input
  says_only "$PWD"$'\n[a b][][*]input'
  local status=0
  ../run bash -c 'exit 75' || status=$?
  ((status == 75)) || fail "exit status 75 became $status"
}

test_follows_a_moved_checkout_and_a_changed_environment() {
  succeeds ./run build
  mv "$PWD" "$scratch/moved"
  cd "$scratch/moved"
  sed -i s/first/second/ src/greeting.hpp
  succeeds ./run windlass
  says second

  echo '# changed' >>environment.yml
  local changed
  changed=$XDG_CACHE_HOME/windlass/env-$(sha256sum <environment.yml | cut -c 1-12)
  ln -s "$CONDA_PREFIX" "$changed"
  succeeds ./run build
  grep -qF "$changed/bin/g++" build/compile_commands.json || fail "the old compiler is still in use"
}

test_clones_share_compiled_objects() {
  cp -r . "$scratch/clone"
  succeeds ./run build
  succeeds "$scratch/clone/run" build
  succeeds ./run ccache --print-stats
  says $'\ndirect_cache_hit\t1\n'
}

test_mpirun_takes_more_ranks_than_cores_and_keeps_the_fabric() {
  local ranks=$(($(nproc) + 1))
  succeeds ./run mpirun --timeout 60 -n "$ranks" echo rank
  (($(grep -cx rank <<<"$output") == ranks)) || fail "expected $ranks ranks: $output"
  fails ./run printenv OMPI_MCA_pml OMPI_MCA_btl OMPI_MCA_osc
  says_only ''
  SLURM_JOB_ID=1 fails ./run printenv PRTE_MCA_mapby
}

"$1"
