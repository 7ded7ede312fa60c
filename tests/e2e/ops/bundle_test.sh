#!/usr/bin/env bash
# bundle_test.sh FOLDER: `./dev package ARCHIVE` bundles a runtime, which the tarball's programs then
# use. The archive is made of the libraries of the plain tarball in FOLDER, which is replaced.
set -euo pipefail
root=$(cd "$(dirname "$0")/../../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work"/{plain,bundled,llama-b9222}
tar --extract --file "$1"/drover-*.tar.xz --directory "$work/plain" --strip-components 1
cp "$work"/plain/lib/drover/lib{llama,ggml,gomp,vulkan}* "$work/llama-b9222"
touch "$work/llama-b9222/llama-server"
tar --create --file "$work/runtime.tar" --directory "$work" llama-b9222

"$root/dev" package "$work/runtime.tar"
tar --extract --file "$1"/drover-*.tar.xz --directory "$work/bundled" --strip-components 1
runtime=$work/bundled/lib/drover/runtime/llama-b9222
test ! -e "$runtime/llama-server"
report=$("$work/bundled/bin/drover" doctor --store "$work/store")
grep -F "llama.cpp is that in $runtime" <<<"$report"
