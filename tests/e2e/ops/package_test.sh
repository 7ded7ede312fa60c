#!/usr/bin/env bash
# package_test.sh FOLDER: checks that the packages in FOLDER are complete, and that the tarball
# serves the real model from wherever it is unpacked, with none of the build's libraries.
set -euo pipefail
root=$(cd "$(dirname "$0")/../../.." && pwd)
work=$(mktemp -d)
daemon=
trap '[[ -z $daemon ]] || kill "$daemon"; wait; rm -rf "$work"' EXIT

dpkg-deb --extract "$1"/drover_*.deb "$work/deb"
for file in usr/share/drover/drover.toml usr/share/man/man{1/drover.1,8/droverd.8}.gz usr/lib/libdrover_client.a \
  usr/share/{bash-completion/completions/drover,drover/proto/drover/v1/inference.proto} usr/include/drover/client.h; do
  test -s "$work/deb/$file"
done
test -x "$work/deb/lib/systemd/system-generators/drover-generator"
sed "s|/usr/bin/droverd|$work/deb&|; /^Documentation/d" "$work/deb/lib/systemd/system/drover.service" >"$work/drover.service"
sed /^Documentation/d "$work/deb/lib/systemd/system/drover.socket" >"$work/drover.socket"
findings=$(systemd-analyze verify "$work"/drover.{service,socket} 2>&1) || true
printf '%s\n' "$findings" >&2
test -z "$(grep -e drover.service -e drover.socket <<<"$findings")"

mkdir "$work/any place"
tar --extract --file "$1"/drover-*.tar.xz --directory "$work/any place" --strip-components 1
bin="$work/any place/bin"
test "$(ldd "$bin"/* | grep -c -e "$root" -e 'not found')" = 0
HOME=$work "$bin/droverd" --check --config "$work/deb/usr/share/drover/drover.toml"
"$bin/droverd" --store "$root/build/tests/store" --grpc "unix:$work/socket" --http off \
  --model hf:HuggingFaceTB/SmolLM2-135M-Instruct >/dev/null 2>"$work/log" &
daemon=$!
until grep -q 'is listening' "$work/log"; do kill -0 "$daemon"; sleep 0.1; done
"$bin/drover" --server "unix:$work/socket" chat --temperature 0 --max-tokens 20 "What is the capital of France?" </dev/null | grep Paris
