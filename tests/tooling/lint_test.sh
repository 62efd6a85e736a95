#!/usr/bin/env bash
# ./run lint, on faults planted in a miniature checkout.
# shellcheck source=tests/tooling/support.sh
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"
miniature_checkout

test_each_linter_finds_its_fault() {
  printf 'inline  int BadName() { return 0; }\n' >>src/greeting.hpp
  printf 'import os\n\n\ndef count() -> int:\n    return  "one"\n' >src/peer.py
  cat >src/script <<'END'
#!/bin/sh
rm $1
END
  chmod +x src/script
  touch src/forgotten.cpp
  fails ./run lint src
  for finding in clang-format-violations identifier-naming F401 '+    return "one"' return-value SC2086 \
    'forgotten.cpp: no CMake target'; do
    says "$finding"
  done
  fails ./run lint src/greeting.hpp
  says identifier-naming
}

test_a_pass_is_remembered_by_content_only() {
  printf '#ifdef PLANTED\ninline int BadName() { return 0; }\n#endif\n' >>src/greeting.hpp
  cp -r . "$scratch/clone"
  succeeds ./run lint src
  cd "$scratch/clone"
  succeeds ./run lint src
  local passes=("$XDG_CACHE_HOME"/windlass/tidy/*)
  [[ ${#passes[@]} == 1 && -e ${passes[0]} ]] || fail "two clones did not share one result: ${passes[*]}"

  for change in 's/ifdef/ifndef/ src/greeting.hpp' 's/FunctionCase:.*/FunctionCase:\x20UPPER_CASE/ .clang-tidy' \
    's/^add_exec/add_definitions(-DPLANTED)\n&/ CMakeLists.txt'; do
    local file=${change#* }
    sed -i.before "${change% *}" "$file"
    fails ./run lint src
    says identifier-naming
    cp "$file.before" "$file"
  done
}

"$1"
