# What the kernels' tests link, installed for arm64. The versions are those of environment.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gmock=1.17
  - libabseil=20260526
  - libhwy=1.4
  - llama.cpp=9222=cpu*
