# What `./dev bench` needs beyond environment.yml, which has llama-server. It goes in .dev/bench.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - ollama=0.24.0=cpu*
  - pillow
  - python=3.12
