#!/usr/bin/env bash
# Checks that the kernels compile for the Arm targets, which a build for x86 never sees.
set -euo pipefail
cd "$(dirname "$0")/../../.."
printf '%s\n' worker/kernels/*.cc | xargs -P "$(nproc)" -I @ aarch64-linux-gnu-g++ -std=c++20 -I. \
  -idirafter .dev/env/include -DHWY_COMPILE_ALL_ATTAINABLE \
  '-DHWY_DISABLED_TARGETS=~(HWY_NEON|HWY_NEON_WITHOUT_AES)' -c @ -o /dev/null
