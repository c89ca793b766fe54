"""The algebra under the analyses: the Wiener filter, constrained realisations, and C⁻¹."""

from pycore.algebra.field import Field
from pycore.algebra.inverse import MapInverse, inverse_covariance
from pycore.algebra.results import MapsResult
from pycore.algebra.settings import MapsSettings
from pycore.algebra.wiener import constrained_realisations, maps, wiener_filter

__all__ = [
    "Field",
    "MapInverse",
    "MapsResult",
    "MapsSettings",
    "constrained_realisations",
    "inverse_covariance",
    "maps",
    "wiener_filter",
]
