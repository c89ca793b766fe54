"""The six large-angle statistics as one `Measure`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pycore.anomalies.large_angle.alignment import Alignment
from pycore.anomalies.large_angle.correlation import Antipodal, Parity, Quadrupole, SHalf
from pycore.anomalies.large_angle.hemisphere import HemisphereVariance
from pycore.anomalies.large_angle.part import OCTOPOLE, Part, Unmeasurable, require_multipoles
from pycore.anomalies.large_angle.projection import Projected, Projection
from pycore.anomalies.measure import Measure
from pycore.arrays import Floats, Real
from pycore.contract import Description
from pycore.sky.geometry import frame_rotation, from_galactic, to_galactic
from pycore.sky.instrument import Instrument

Made = TypeVar("Made")


class Cuts(NamedTuple):
    """The choices in the statistics' definitions.

    Attributes
    ----------
    angle_deg : float
        S½ integrates from this angle to 180°.
    parity_lmax : int
        The highest multipole of the parity.
    pole : (float, float) or None
        The hemisphere's Galactic longitude and latitude in degrees. None is the ecliptic north.
    """

    angle_deg: float = 60.0
    parity_lmax: int = 27
    pole: tuple[float, float] | None = None

    @property
    def pole_vector(self) -> Real:
        """The pole, as a Galactic unit vector."""
        if self.pole is None:
            return frame_rotation("ecliptic", "galactic")[:, 2]
        return from_galactic(*self.pole)


_MAKERS: dict[str, Callable[[Instrument, Cuts], Part]] = {
    "s_half": lambda instrument, cuts: SHalf(instrument, cuts.angle_deg),
    "c180": lambda instrument, cuts: Antipodal(instrument),
    "quadrupole": lambda instrument, cuts: Quadrupole(instrument),
    "parity": lambda instrument, cuts: Parity(instrument, cuts.parity_lmax),
    "alignment": lambda instrument, cuts: Alignment(instrument),
    "northern_variance": lambda instrument, cuts: HemisphereVariance(instrument, cuts.pole_vector),
}
NAMES = tuple(_MAKERS)
USUAL_CUTS = Cuts()


class LargeAngles(Measure):
    """Those of the six that are in `names` and that the instrument allows. Every rank makes it.

    Attributes
    ----------
    projection : Projection
        From maps to all that the statistics need of them.
    scan_directions : dict
        For a scan over directions, each point's Galactic longitude and latitude in degrees.
    """

    def __init__(
        self,
        instrument: Instrument,
        names: Collection[str] = NAMES,
        cuts: Cuts = USUAL_CUTS,
        scans: bool = True,
    ) -> None:
        self.instrument = instrument
        self.fixed_by = instrument
        self._parts, self.skipped = _made(_MAKERS, instrument, names, cuts)

        parts = self._parts.values()
        self._scanned = [part for part in parts if scans and len(part.scan) > 1]
        points = [each for part in self._scanned for each in _scan_descriptions(part)]
        self.descriptions = (*(part.description for part in parts), *points)
        self.scan_directions = {
            part.scan[0].name: part.scan_directions
            for part in self._scanned
            if isinstance(part, HemisphereVariance)
        }

        alignment = self._parts.get("alignment")
        no_filters = np.empty((0, instrument.mask.size))
        filters = alignment.filters if isinstance(alignment, Alignment) else no_filters
        lmax = max((part.lmax for part in parts), default=0)
        self.projection = Projection(instrument, lmax, filters)

    def measure_maps(self, maps: Floats, *, scans: bool = True) -> Real:
        return self.measure_projected(self.projection(maps), scans=scans)

    def measure_projected(self, skies: Projected, *, scans: bool = True) -> Real:
        """As `measure_maps`, from the maps' projections."""
        values = {part: part.values(skies) for part in self._parts.values()}
        columns = [each[:, :1] for each in values.values()]
        if scans:
            columns += [values[part][:, 1:] for part in self._scanned]
        return np.hstack(columns) if columns else np.empty((len(skies.modes), 0))

    def directions(self, pixels: Real) -> dict[str, tuple[float, float]]:
        sky = self.projection(pixels[None])
        vectors = {name: part.direction(sky) for name, part in self._parts.items()}
        return {name: to_galactic(each) for name, each in vectors.items() if each is not None}

    def details(self, pixels: Real, null_maps: Floats) -> dict[str, Any]:
        return self.details_among(pixels, self.curves(null_maps))

    def curves(self, maps: Floats) -> Real:
        """[sky, number]: all that the figures' bands need of each null map."""
        return self.projection(maps).powers

    def details_among(self, pixels: Real, null_curves: Real) -> dict[str, Any]:
        """As `details`, from the null skies' `curves`."""
        sky = self.projection(pixels[None])
        each_part = [part.details(sky, null_curves) for part in self._parts.values()]
        return {key: value for details in each_part for key, value in details.items()}


def skipped(instrument: Instrument, names: Collection[str], cuts: Cuts) -> dict[str, str]:
    """`LargeAngles.skipped` with no solve. Only that can tell if a mask rules out the alignment."""
    checks = _MAKERS | {"alignment": lambda instrument, _: require_multipoles(instrument, OCTOPOLE)}
    return _made(checks, instrument, names, cuts)[1]


def _made(
    makers: Mapping[str, Callable[[Instrument, Cuts], Made]],
    instrument: Instrument,
    names: Collection[str],
    cuts: Cuts,
) -> tuple[dict[str, Made], dict[str, str]]:
    """By name: those that can be made, and the reasons for the rest."""
    made = {}
    reasons = {}
    for name in (name for name in NAMES if name in names):
        try:
            made[name] = makers[name](instrument, cuts)
        except Unmeasurable as reason:
            reasons[name] = str(reason)
    return made, reasons


def _scan_descriptions(part: Part) -> list[Description]:
    return [
        replace(part.description, name=f"{point.name}_{index}", stands_for=(), scan=point)
        for index, point in enumerate(part.scan)
    ]
