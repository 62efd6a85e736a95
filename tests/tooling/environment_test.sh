#!/usr/bin/env bash
# Set-up on a new machine, with stand-ins for the installers and a release server on loopback.
# shellcheck source=tests/tooling/support.sh
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

mkdir bin
for tool in bash cat chmod curl dirname flock grep mkdir mktemp mv rm sed sha256sum sleep tail touch uname wget; do
  if path=$(type -P "$tool"); then ln -s "$path" bin; fi
done
cp "$root"/cmake/{conda,environment,fetch-micromamba} .
printf 'channels:\n  - conda-forge\ndependencies:\n  - zlib>=1 # why\n  - hdf5=*=nompi*\r\n' >spec.yml
mirror=file://$scratch/no-mirror

set_up() {
  env -i HOME="$scratch/my home" PATH="$scratch/bin" WINDLASS_MICROMAMBA_MIRROR="$mirror" ./environment spec.yml
}

# installer FILE [COMMAND] writes an installer that records its name in `calls`, makes the folder and runs COMMAND.
installer() {
  cat >"$1" <<END
#!/usr/bin/env bash
[[ \$1 != --version ]] || exit 0
[[ "\${*:1:5} \${*:7}" == 'create --override-channels -c conda-forge -p zlib>=1 hdf5=*=nompi*' ]] || exit 9
echo "\${0##*/}" >>"$scratch/calls"
mkdir "\$6" || exit
${2:-}
END
  chmod +x "$1"
}

called() { [[ $(xargs <calls) == "$1" ]] || fail "expected the calls '$1', not '$(xargs <calls)'"; }

# Serves an installer as every release of micromamba.
serve_release() {
  type -P python3 >/dev/null || skip "needs python3 for a web server"
  local folder port
  folder=releases/$(sed -n 's/^version=//p' fetch-micromamba)
  mkdir -p "$folder"
  installer release
  cp release "$folder/micromamba-linux-64"
  cp release "$folder/micromamba-linux-aarch64"
  mkfifo announcement
  python3 -u -m http.server --bind 127.0.0.1 --directory releases 0 >announcement 2>/dev/null &
  server=$!
  exec 3<announcement
  read -r _ _ _ _ _ port _ <&3
  mirror=http://127.0.0.1:$port
}

pin_the_served_release() { sed -Ei "s/sha256=[0-9a-f]{64}/sha256=$(sha256sum <release | cut -c 1-64)/" fetch-micromamba; }

nothing_was_kept() { ! compgen -G 'my home/.cache/windlass/micromamba*' || fail "a download was kept"; }

test_uses_the_best_installer_there_is() {
  for name in conda mamba micromamba; do
    installer "bin/$name"
    echo "# $name" >>spec.yml
    succeeds set_up
  done
  called 'conda mamba micromamba'
}

test_installs_once_and_is_then_silent() {
  installer bin/conda
  prefix=$(set_up)
  [[ -d $prefix ]] || fail "$prefix is no folder"
  succeeds set_up
  says_only "$prefix"
  called conda
}

test_shows_why_it_failed_and_starts_afresh() {
  installer bin/mamba 'echo nothing provides zlib; exit 1'
  fails set_up
  says 'nothing provides zlib'
  installer bin/mamba
  succeeds set_up
  called 'mamba mamba'
}

test_concurrent_set_ups_install_once() {
  installer bin/micromamba 'sleep 0.5'
  set_up &
  succeeds set_up
  wait $!
  called micromamba
}

test_fetches_micromamba_with_curl_or_wget() {
  serve_release
  pin_the_served_release
  for downloader in curl wget; do
    [[ -e bin/$downloader ]] || continue
    succeeds set_up
    called micromamba
    rm -r "bin/$downloader" calls 'my home'
  done
  fails set_up
  says 'neither curl nor wget'
}

test_refuses_a_download_with_the_wrong_checksum() {
  serve_release
  fails set_up
  says_one_line
  says 'wrong checksum'
  nothing_was_kept
  [[ ! -e calls ]] || fail "the download was run"
}

test_explains_a_failed_download_in_one_line() {
  serve_release
  local missing=$mirror/missing closed
  closed=http://127.0.0.1:$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  for downloader in curl wget; do
    [[ -e bin/$downloader ]] || continue
    mirror=$missing fails set_up
    says_one_line
    says 404
    mirror=$closed fails set_up
    says_one_line
    says onnect
    nothing_was_kept
    rm "bin/$downloader"
  done
}

"$1"
