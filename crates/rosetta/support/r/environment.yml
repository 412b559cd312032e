# micromamba create -f environment.yml
name: r-keras
channels:
  - conda-forge
dependencies:
  - r-keras=2.16.1
  - python=3.11
  - pip
  - pip:
      - tensorflow==2.15.1
      - tf-keras==2.15.1
      - safetensors
