#!/usr/bin/env bash
# build.sh BUILD ENV OUT: packages the build in BUILD, whose libraries are in ENV/lib, as a tarball
# and a .deb in OUT.
# For a cross build, set RUN to an emulator such as qemu-aarch64, and STRIP to the target's strip.
# Further arguments are passed to `drover runtime install`, to bundle a runtime.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$1 env=$2 out=$3
shift 3
read -ra run <<<"${RUN:-}"
stage=$build/stage
tree=$stage/usr
private=$tree/lib/drover

# Recursively copies the shared libraries that a file needs, if ENV has them. The C library and GPU
# drivers come from the target machine.
bundle() {
  local name
  for name in $(patchelf --print-needed "$1"); do
    [[ -e $env/lib/$name && ! -e $private/$name ]] || continue
    if [[ $name == libggml-blas.* ]]; then cp "$build/deploy/packaging/libno_blas.so" "$private/$name"; else cp "$env/lib/$name" "$private"; fi
    chmod 644 "$private/$name"
    bundle "$private/$name"
  done
}

# Copies the licences of every conda package that a bundled library comes from.
copy_licences() {
  local library record package
  # xxHash is compiled in from its header.
  for library in "$private"/* libxxhash.so.0; do
    while read -r record; do
      package=$(sed -n 's/^ *"extracted_package_dir": "\(.*\)",$/\1/p' "$record")
      mkdir -p "$tree/share/doc/drover/bundled"
      record=${record##*/}
      if [[ -d $package/info/licenses ]]; then cp -rT "$package/info/licenses" "$tree/share/doc/drover/bundled/${record%.json}"; fi
    done < <(grep -lF "\"lib/${library##*/}\"" "$env"/conda-meta/*.json)
  done
}

# manual NAME SECTION SUMMARY FOOT [COMMAND...]: generates a man page from the program's --help.
manual() {
  local name=$1 section=$2 summary=$3 foot=$4 command
  shift 4
  help() { printf '.nf\n%s\n.fi\n' "$("${run[@]}" "$tree/bin/$name" "$@" --help | sed 's/\\/\\e/g; s/^/\\\&/')"; }
  mkdir -p "$tree/share/man/man$section"
  {
    printf '.TH %s %s "" "Drover %s"\n.SH NAME\n%s \\- %s\n.SH DESCRIPTION\n' "${name^^}" "$section" "$version" "$name" "$summary"
    help | sed "s|$tree/bin/||"
    for command; do
      printf '.SS %s %s\n' "$name" "$command"
      help "$command" | sed "s|$tree/bin/||"
    done
    printf '%b\n.SH SEE ALSO\nThe manual is in /usr/share/doc/drover.\n' "$foot"
  } | gzip -9n >"$tree/share/man/man$section/$name.$section.gz"
}

rm -rf "$stage"
mkdir -p "$private" "$out"
cmake --install "$build" --prefix "$tree" >/dev/null
for program in "$tree"/bin/*; do bundle "$program"; done
"${STRIP:-strip}" --strip-unneeded "$tree"/bin/* "$private"/*
"${STRIP:-strip}" --strip-debug "$tree"/lib*/libdrover_*.a
# patchelf sets RUNPATH, so a device's llama_dir can still override these libraries.
patchelf --set-rpath "\$ORIGIN/../lib/drover" "$tree"/bin/*
patchelf --set-rpath "\$ORIGIN" "$private"/*
copy_licences

runtime_needs=
if [[ $# -gt 0 ]]; then
  "${run[@]}" "$tree/bin/drover" runtime install --store "$private" "$@" >/dev/null
  rm "$private/format"
  find "$private/runtime" -mindepth 2 -maxdepth 2 ! -name '*.so*' ! -name 'LICENSE*' ! -name .sha256 -exec rm -r {} +
  runtime_needs=", libgomp1"
  if compgen -G "$private/runtime/*/libggml-vulkan.so*" >/dev/null; then runtime_needs+=", libvulkan1"; fi
fi

version=$("${run[@]}" "$tree/bin/droverd" --version | cut -d ' ' -f 2)
mapfile -t commands < <("${run[@]}" "$tree/bin/drover" --help | sed -n '/^SUBCOMMANDS/,$s/^  \([a-z]\+\)[ ,].*/\1/p')
manual drover 1 "talk to a Drover daemon" '.SH EXIT STATUS\n0 done, 1 failed or not healthy, 2 bad flags, 3 no daemon, 130 interrupted.' "${commands[@]}"
manual droverd 8 "serve language models" '.SH FILES\n/etc/drover/drover.toml explains every key.\n.SH SIGNALS\nSIGHUP reloads. SIGTERM drains and stops.\n.SH EXIT STATUS\n0 stopped, 66 no model can be loaded, 69 an address or the store is unavailable, 78 bad settings.'

if readelf -h "$tree/bin/droverd" | grep -q AArch64; then arch=arm64; else arch=amd64; fi
name=drover-$version-linux-$arch
pack=(tar --create --xz --sort=name --owner=0 --group=0 --numeric-owner "--mode=go-w,a+rX")
export XZ_OPT=${XZ_OPT:--T0}
"${pack[@]}" --file "$out/$name.tar.xz" --directory "$stage" --transform "s|^usr|$name|" usr

# Debian 12 and older keep units in /lib.
mkdir -p "$stage/lib" "$stage/DEBIAN"
mv "$tree/lib/systemd" "$stage/lib"
install "$here"/../../systemd/debian/* "$stage/DEBIAN"
glibc=$(find "$tree/bin" "$private" -type f \( -name '*.so*' -o -path "$tree/bin/*" \) -exec readelf -V {} + |
  grep -o 'GLIBC_2[0-9.]*' | sort -V | tail -n 1)
cat >"$stage/DEBIAN/control" <<EOF
Package: drover
Version: $version
Architecture: $arch
Maintainer: The Drover project
Section: net
Priority: optional
Installed-Size: $(du -sk "$tree" | cut -f 1)
Depends: libc6 (>= ${glibc#GLIBC_}), passwd$runtime_needs
Recommends: ca-certificates, libgomp1
Description: language model server for unattended boxes
 Serves language models over gRPC and OpenAI's HTTP API, through supervised
 workers on CPUs, GPUs and NPUs.
EOF
"${pack[@]}" --file "$stage/control.tar.xz" --directory "$stage/DEBIAN" .
"${pack[@]}" --file "$stage/data.tar.xz" --directory "$stage" ./lib ./usr
echo 2.0 >"$stage/debian-binary"
deb=$out/drover_${version}_$arch.deb
rm -f "$deb"
ar rcD "$deb" "$stage"/{debian-binary,control.tar.xz,data.tar.xz}
du -h "$deb" "$out/$name.tar.xz"
