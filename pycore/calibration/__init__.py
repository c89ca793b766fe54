"""How often an isotropic sky does as well as the data, and what would have been found."""

from pycore.calibration.pipeline import calibrate
from pycore.calibration.report import presentation  # noqa: F401  (it gives the result its methods)
from pycore.calibration.results import CalibrationResult, Recovery
from pycore.calibration.settings import CalibrationSettings, InjectionSettings, PlantedRange
from pycore.significance.results import PValue, ScanResult, StatisticResult
from pycore.simulations.results import UsedSimulations
from pycore.simulations.settings import SimulationFiles

__all__ = [
    "CalibrationResult",
    "CalibrationSettings",
    "InjectionSettings",
    "PValue",
    "PlantedRange",
    "Recovery",
    "ScanResult",
    "SimulationFiles",
    "StatisticResult",
    "UsedSimulations",
    "calibrate",
]
