channels:
  - conda-forge
dependencies:
  - r-base
  - r-jsonlite
