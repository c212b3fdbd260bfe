# From the checkout: conda env create --file envs/storian.yaml
name: storian
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  # conda-forge has no snakemake, so pip installs the whole pinned set.
  - pip:
      - --requirement requirements.txt
      - --editable ..
