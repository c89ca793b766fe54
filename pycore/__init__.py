"""Does a map of the cosmic microwave background depart from an isotropic Gaussian sky?"""

from pycore import bianchi, dipole, sources
from pycore.errors import ConvergenceError, InputError, PycoreError
from pycore.output.folder import write_results
from pycore.sky.observation import Observation
from pycore.sky.simulate import galactic_mask, scan_variance, simulate

__all__ = [
    "ConvergenceError",
    "InputError",
    "Observation",
    "PycoreError",
    "bianchi",
    "dipole",
    "galactic_mask",
    "scan_variance",
    "simulate",
    "sources",
    "write_results",
]
