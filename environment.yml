# conda env create -f environment.yml && conda activate relin && python -m pytest
name: relin
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu>=2.7
  - gensim>=4.4
  - highspy>=1.11
  - jupyter-book>=1.0.4,<2
  - jupyterlab
  - papermill
  - pooch
  - scikit-learn
  - seaborn
  - distributed
  - pytest
  - pip
  - pip:
      # relin itself, its theme, and the development tools.
      - -e .[dev]
