# The cross compiler for `./dev test-arm64`.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_linux-aarch64=16.2
