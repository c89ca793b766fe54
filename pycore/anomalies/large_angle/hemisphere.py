"""The variance of the smoothed map over a hemisphere."""

import numpy as np

from pycore.anomalies.large_angle.part import (
    Part,
    Unmeasurable,
    described,
    require_multipoles,
    whole_transfer,
)
from pycore.anomalies.large_angle.projection import Projected, mask_alm, modes_lmax
from pycore.arrays import Floats, Real
from pycore.contract import ScanPoint
from pycore.sky import modes, windows
from pycore.sky.geometry import GOLDEN_RATIO, heights_along, offset, to_galactic
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.transform import transform

NSIDE = 16
FWHM_ARCMIN = 640.0
# The map's own window may lie this far below that of the smoothed map.
WINDOW_TOLERANCE = 0.01
# Nine tenths of the smoothed map's variance lie below this multipole.
MAIN_LMAX = 12
# A smoothed pixel counts if the mask keeps this share of its beam, as in Planck's papers.
LEAST_KEPT_BEAM = 0.9
# The share of a hemisphere's pixels that must count.
LEAST_KEPT_PIXELS = 0.1
# Pixels on the rim belong to neither side, whatever the rounding.
RIM = 1e-9


class HemisphereVariance(Part):
    """Over the hemisphere about `pole`, a Galactic unit vector.

    The map is masked and then smoothed, and divided by the mask smoothed alike. The grid is
    Galactic whatever the map's frame.

    Attributes
    ----------
    scan_directions : list of (float, float)
        The Galactic longitude and latitude in degrees of each of the scan's poles.
    """

    def __init__(self, instrument: Instrument, pole: Real) -> None:
        if instrument.nside < NSIDE:
            raise Unmeasurable(f"It needs Nside {NSIDE}, and the map has {instrument.nside}.")
        self._lmax = modes_lmax(instrument)
        wanted = windows.gaussian_beam(FWHM_ARCMIN, self._lmax)
        wanted *= windows.pixel_window(NSIDE, self._lmax)
        held = whole_transfer(instrument, self._lmax)
        if np.max((wanted - held)[FIRST_MULTIPOLE:]) > WINDOW_TOLERANCE:
            raise Unmeasurable(f"The map's beam is wider than the {FWHM_ARCMIN:g}′ that it needs.")
        require_multipoles(instrument, MAIN_LMAX)
        self._window = wanted / np.maximum(held, wanted)

        mask = modes.from_alm(mask_alm(instrument, self._lmax), instrument.frame)[None]
        is_kept = self._smoothed(mask, wanted)[0] >= LEAST_KEPT_BEAM
        self._scale = is_kept / np.where(is_kept, self._smoothed(mask, self._window)[0], 1.0)

        poles = _poles_about(pole)
        is_counted = is_kept & (heights_along(poles, NSIDE) > RIM)
        counts = is_counted.sum(axis=1)
        is_usable = counts >= LEAST_KEPT_PIXELS * is_kept.size / 2
        if not is_usable[0]:
            raise Unmeasurable(
                f"Under {LEAST_KEPT_PIXELS:.0%} of the hemisphere lies clear of the mask at a "
                f"resolution of {FWHM_ARCMIN:g}′."
            )
        self._means = (is_counted[is_usable] / counts[is_usable, None]).T
        self._pole = pole

        lon_deg, lat_deg = to_galactic(pole)
        self.description = described(
            "northern_variance",
            "a quiet hemisphere",
            "σ² (µK²)",
            f"The variance at Nside {NSIDE} and {FWHM_ARCMIN:g}′, over the hemisphere about "
            f"(l, b) = ({lon_deg:.1f}°, {lat_deg:.1f}°). The map is masked before it is smoothed.",
        )
        self.scan_directions = [to_galactic(each) for each in poles[is_usable]]
        title = "a quiet hemisphere, in any direction"
        self.scan = [
            ScanPoint("northern_variance_scan", title, "direction", float(index))
            for index in range(len(self.scan_directions))
        ]

    def values(self, skies: Projected) -> Real:
        maps = self._scale * self._smoothed(skies.modes, self._window)
        variances = np.square(maps) @ self._means - np.square(maps @ self._means)
        return np.c_[variances[:, 0], variances]

    def direction(self, sky: Projected) -> Real:
        return self._pole

    def _smoothed(self, rows: Floats, window: Real) -> Floats:
        """[sky, pixel] from [sky, mode], in its precision."""
        coarse = transform(NSIDE, self._lmax, single=rows.dtype == np.float32)
        return coarse.synthesise(modes.to_alm(rows), window[None])


def _poles_about(pole: Real) -> Real:
    """[32, axis]: the corners and face centres of an icosahedron, from a corner at `pole`."""
    corner = np.arctan(2.0)
    near_face = np.arctan(2 / GOLDEN_RATIO**2)
    far_face = np.arctan(2 * GOLDEN_RATIO**2)
    azimuths = 2 * np.pi / 5 * np.arange(5)
    rings = [
        offset(pole, corner, azimuths),
        offset(pole, near_face, azimuths + np.pi / 5),
        offset(pole, far_face, azimuths + np.pi / 5),
    ]
    half = np.vstack([pole, *rings])
    return np.vstack([half, -half])
