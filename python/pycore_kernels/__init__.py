"""The compiled kernels of pycore. Not a public interface."""

import os

# The kernels alternate with ducc0 and BLAS, which have their own threads. So an idle OpenMP
# thread must not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
