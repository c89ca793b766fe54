"""Does a map of the cosmic microwave background depart from an isotropic Gaussian sky?"""

from pycore.runtime import unpinning  # noqa: F401

# isort: split
from pycore import bianchi, calibration, dipole, sources
from pycore.errors import ConvergenceError, InputError, PycoreError
from pycore.output.results import Run, draw_figures, open_run, write_report, write_results
from pycore.runtime.ranks import each_rank_alone
from pycore.sky.observation import Observation
from pycore.sky.simulate import galactic_mask, scan_variance, simulate

__all__ = [
    "ConvergenceError",
    "InputError",
    "Observation",
    "PycoreError",
    "Run",
    "bianchi",
    "calibration",
    "dipole",
    "draw_figures",
    "each_rank_alone",
    "galactic_mask",
    "open_run",
    "scan_variance",
    "simulate",
    "sources",
    "write_report",
    "write_results",
]
