"""What an analysis gives the rest of pycore. docs/adding-an-analysis.md builds one."""

from pycore.contract.analysis import Analysis, Calibration, Planting, public_call
from pycore.contract.compared import Curve, Feature, Quantity
from pycore.contract.cost import Cost, StatisticCost
from pycore.contract.explanation import Earlier, Ensemble, Explaining, Fit
from pycore.contract.result import Citation, Finding, NotConverged, Presentation, Result, Surprise
from pycore.contract.statistic import (
    Axis,
    Description,
    InjectableStatistic,
    ScanPoint,
    Signal,
    Statistic,
)
from pycore.inputs.settings import Settings
from pycore.runtime.storage import stored
from pycore.sky.view import SkyView

__all__ = [
    "Analysis",
    "Axis",
    "Calibration",
    "Citation",
    "Cost",
    "Curve",
    "Description",
    "Earlier",
    "Ensemble",
    "Explaining",
    "Feature",
    "Finding",
    "Fit",
    "InjectableStatistic",
    "NotConverged",
    "Planting",
    "Presentation",
    "Quantity",
    "Result",
    "ScanPoint",
    "Settings",
    "Signal",
    "SkyView",
    "Statistic",
    "StatisticCost",
    "Surprise",
    "public_call",
    "stored",
]
