"""The classic anomalies, among null skies in bulk."""

from pycore.anomalies.explanations.results import Explained, Explanations
from pycore.anomalies.own_settings import OwnScan, OwnStatistic
from pycore.anomalies.pipeline import assess
from pycore.anomalies.report import presentation  # noqa: F401  (it gives the result its methods)
from pycore.anomalies.results import Anomaly, AnomalyResult, AnomalyScan, BeatenInAll
from pycore.anomalies.settings import AnomalySettings, Pole

__all__ = [
    "Anomaly",
    "AnomalyResult",
    "AnomalyScan",
    "AnomalySettings",
    "BeatenInAll",
    "Explained",
    "Explanations",
    "OwnScan",
    "OwnStatistic",
    "Pole",
    "assess",
]
