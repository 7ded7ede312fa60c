# What the tests need beyond environment.yml. `./dev test` installs it in .dev/test, and adds the
# chat templates of the PyPI package trl.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - grpcio-tools
  - jinja2=3.1
  - pillow
  - pip
  - python=3.12
  # The official clients, from their makers.
  - pip:
      - anthropic==2.25.0
      - ollama==0.6.5
      - openai==3.77.0
      - openai-agents==0.30.0
      # Drives the system's Chromium, for the status page.
      - playwright==1.66.1
