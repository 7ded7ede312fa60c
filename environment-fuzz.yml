# The compiler for `./dev fuzz`, which installs it in .dev/fuzz.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang=22.1
  - compiler-rt=22.1
