# What Drover needs to build and run. `./dev` installs it in .dev/env.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=16.2
  - cmake=4.4
  - ninja=1.13
  - patchelf=0.19
  - ccache=4.14
  - cli11=2.7
  - gmock=1.17
  - gtest=1.17
  - indicators=2.3
  - libabseil=20260526
  - libboost-devel=1.91
  - libcurl=8.23
  - libedit=3.1
  - libgrpc=1.83
  - libhwy=1.4
  - libprotobuf=7.35
  - libutf8proc=2.11
  - llama.cpp=9222=cpu*
  - nlohmann_json=3.12
  - openssl=3.6
  - pcre2=10.47
  - prometheus-cpp=1.3
  - spdlog=1.17
  - tomlplusplus=3.3
  - xxhash=0.8
