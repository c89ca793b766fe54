"""Dipole modulation, after Shaikh et al. 2019."""

from pycore.config.dipole import DipoleSettings
from pycore.dipole.pipeline import infer
from pycore.dipole.results import DipoleResult, NotConverged
from pycore.dipole.simulate import simulate

__all__ = ["DipoleResult", "DipoleSettings", "NotConverged", "infer", "simulate"]
