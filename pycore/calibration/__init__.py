"""How often an isotropic sky does as well as the data, and what would have been found."""

from pycore.calibration.pipeline import calibrate
from pycore.calibration.results import CalibrationResult, PValue, Recovery, Statistic
from pycore.config.calibration import CalibrationSettings, InjectionSettings

__all__ = [
    "CalibrationResult",
    "CalibrationSettings",
    "InjectionSettings",
    "PValue",
    "Recovery",
    "Statistic",
    "calibrate",
]
