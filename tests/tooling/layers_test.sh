#!/usr/bin/env bash
# Every #include of the product, against layers.txt.
# shellcheck source=tests/tooling/support.sh
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

# Prints each #include below a folder that the table does not allow, and fails if there is one.
check_includes() {
  awk '
    function regex_of(pattern) {
      gsub(/\./, "[.]", pattern); gsub(/\*/, ".*", pattern); gsub(/\?/, ".", pattern)
      return "^" pattern "$"
    }
    function allows(file, header, i) {
      for (i = 1; i <= rules; ++i) if (file ~ files[i] && header ~ headers[i]) return 1
      return 0
    }
    NR == FNR {
      for (i = 2; i <= NF && $1 !~ /^#/; ++i) { files[++rules] = regex_of($1); headers[rules] = regex_of($i) }
      next
    }
    {
      split($0, place, ":"); split($0, words, /["<>]/)
      file = place[1]; header = words[2]; ++seen
      is_ours = $0 ~ /include *"/ || header ~ /^windlass\//
      beside = file; sub(/[^\/]*$/, header, beside)
      is_neighbour = is_ours && header !~ /\// && (getline line <(top "/" beside)) >= 0
      if (is_neighbour) { close(top "/" beside); next }
      if ((is_ours || allows("watched", header)) && !allows(file, header)) {
        print file ":" place[2] ": may not include " header; failed = 1
      }
    }
    END { exit failed || !seen }
  ' top="$1" "$root/tests/tooling/layers.txt" <(cd "$1" && grep -rnIE '^ *# *include *["<]' src include apps)
}

test_no_folder_includes_what_it_may_not_know() { succeeds check_includes "$root"; }

test_a_planted_include_is_found() {
  mkdir -p src/{graph,new,data/images} include/windlass apps
  printf '#include %s\n' '"graph/ops.hpp"' '<vector>' '<mpi.h>' '"../cluster/group.hpp"' >src/graph/a.cpp
  printf '#include %s\n' '"storage/storage.hpp"' '"graph/net.hpp"' >src/data/images/a.hpp
  printf '#include "storage/storage.hpp"\n' >src/new/a.cpp
  printf '#include <fmt/format.h>\n' >include/windlass/a.hpp
  fails check_includes "$scratch"
  output=$(LC_ALL=C sort <<<"$output")
  says_only 'include/windlass/a.hpp:1: may not include fmt/format.h
src/data/images/a.hpp:2: may not include graph/net.hpp
src/graph/a.cpp:3: may not include mpi.h
src/graph/a.cpp:4: may not include ../cluster/group.hpp
src/new/a.cpp:1: may not include storage/storage.hpp'
}

"$1"
