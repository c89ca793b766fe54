"""Dipole modulation, after Shaikh et al. 2019."""

from pycore.contract import NotConverged
from pycore.dipole.pipeline import infer
from pycore.dipole.results import DipoleResult
from pycore.dipole.settings import DipoleSettings
from pycore.dipole.simulate import simulate

__all__ = ["DipoleResult", "DipoleSettings", "NotConverged", "infer", "simulate"]
