"""How often an isotropic sky does as well as the data, and what would have been found."""

from pycore.calibration.pipeline import calibrate
from pycore.calibration.report import presentation  # noqa: F401  (it gives the result its methods)
from pycore.calibration.results import (
    CalibrationResult,
    PValue,
    Recovery,
    ScanResult,
    StatisticResult,
    UsedSimulations,
)
from pycore.calibration.settings import (
    CalibrationSettings,
    InjectionSettings,
    PlantedRange,
    SimulationFiles,
)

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
