# The other family of MPI libraries, for tests.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mpich=4.3
