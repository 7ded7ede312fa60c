# What the tests need beyond environment.yml. `./dev test` installs it in .dev/test, and adds the
# chat templates of the PyPI package trl.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - grpcio-tools
  - jinja2=3.1
  - openai=2.29
  - pip
  - python=3.12
