"""Dipole modulation, after Shaikh et al. 2019: does one side of the sky fluctuate more?"""

from pycore.contract import NotConverged
from pycore.dipole.constraints import Estimate
from pycore.dipole.likelihood_ratio.function import ModulationLikelihood, likelihood
from pycore.dipole.pipeline import infer
from pycore.dipole.quadratic.estimator import QuadraticEstimate
from pycore.dipole.results import DipoleResult
from pycore.dipole.sampling.bridge import BayesFactors
from pycore.dipole.scan.bands import measure_bands
from pycore.dipole.scan.results import Bands
from pycore.dipole.scan.settings import ScanSettings
from pycore.dipole.settings import DipoleSettings
from pycore.dipole.simulate import simulate
from pycore.inference.convergence import Convergence

__all__ = [
    "Bands",
    "BayesFactors",
    "Convergence",
    "DipoleResult",
    "DipoleSettings",
    "Estimate",
    "ModulationLikelihood",
    "NotConverged",
    "QuadraticEstimate",
    "ScanSettings",
    "infer",
    "likelihood",
    "measure_bands",
    "simulate",
]
