"""Null skies in bulk, and the loop that measures them."""

from pycore.anomalies.skies.loop import Measured, measure_skies
from pycore.anomalies.skies.measuring import MeasureSet
from pycore.anomalies.skies.provider import BulkSkies, CmbChange

__all__ = ["BulkSkies", "CmbChange", "MeasureSet", "Measured", "measure_skies"]
