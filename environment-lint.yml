# What `./dev lint` and `./dev format` need. `./dev` installs it in .dev/lint.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - buf=1.66
  - clang=22.1
  - clang-tools=22.1
  - mypy=1
  - ruff=0.16
  - shellcheck=0.11
