"""A band's F with the foregrounds marginalised, which no patch can give.

It is F₀ less an exact loss (`sources/foregrounds.py`). Where a foreground is nearly a source's own
template, little is left, and a small error in F₀ would swamp that. So F₀ is solved for at a few
`anchors` there.
"""

from dataclasses import replace

import numpy as np

from pycore.arrays import Complex, Real
from pycore.sky import harmonics
from pycore.sources.evidence.anchors import anchored, finest_metric
from pycore.sources.evidence.band_likelihood import BandLikelihood, PolarGrid
from pycore.sources.evidence.exact_information import InformationLevel
from pycore.sources.foregrounds import Foregrounds, lost_fraction
from pycore.sources.model.limits import Limits
from pycore.sources.model.metric import Metric

# A loss of less than this fraction of F₀ is left to the importance sampling, as a patch's error is.
SLIGHT_LOSS = 0.01
# So is one that moves the ln likelihood ratio by less than this, at the prior's largest amplitude.
SLIGHT_LN_RATIO = 1e-3
# A loss of over this fraction may be far greater between the points of the first look.
SUSPECT_LOSS = 0.1
# The first look uses the multipoles that hold this much of F, since turning more is slow.
HELD_INFORMATION = 0.98

# The points' spacing in the first look and in the search for anchors, in the `Metric`.
ROUGH_STEP = 1.0
CLOSE_STEP = 0.4
SIZE_COUNTS = (4, 48)
RING_COUNTS = (4, 40)
AZIMUTH_COUNTS = (8, 128)
# Between points so close, the lost fraction can rise by about this.
UNSEEN_LOSS = 0.12
# The relative error of F may be so many times that of F₀, where at least this much of that is left.
AMPLIFICATION = 2.0
LEAST_KEPT = 0.01


class CentredForegrounds:
    """The foregrounds, turned once for all the bands that have this centre.

    `exact` gives F with the foregrounds marginalised.
    """

    def __init__(self, foregrounds: Foregrounds, centre: Real, exact: InformationLevel) -> None:
        self._filtered = foregrounds.filtered
        self._centre = centre
        self._exact = exact
        self._by_lmax: dict[int, list[Complex]] = {}

    def marginalised_in(self, band: BandLikelihood) -> BandLikelihood:
        """The band, whose F does not yet allow for them."""
        metric = finest_metric(band)
        rough = replace(band, centred_foregrounds=self._turned(_needed_lmax(band)))
        most_lost = _lost_fractions(rough, _even_grid(band.limits, metric, ROUGH_STEP)).max()
        if most_lost < SLIGHT_LOSS:
            return band
        if most_lost < SUSPECT_LOSS:
            return rough

        lmax = harmonics.band_limit(band.centred_alm)
        whole = replace(band, centred_foregrounds=self._turned(lmax))
        grid = _even_grid(band.limits, metric, CLOSE_STEP)
        kept = np.maximum(1 - _lost_fractions(whole, grid) - UNSEEN_LOSS, LEAST_KEPT)
        return anchored(whole, self._centre, self._exact, grid.points(), AMPLIFICATION * kept)

    def _turned(self, lmax: int) -> list[Complex]:
        if lmax not in self._by_lmax:
            alms = harmonics.truncate(self._filtered, lmax)
            self._by_lmax[lmax] = [harmonics.centre_on(alm, self._centre) for alm in alms]
        return self._by_lmax[lmax]


def _needed_lmax(band: BandLikelihood) -> int:
    """A power of 2, so that bands can share it, or else the sky's band limit."""
    windows = band.windows(np.array([band.limits.size_min_deg]))[0]
    lmax = windows.shape[1] - 1
    weights = harmonics.mode_density(lmax) * band.isotropic_weights[: lmax + 1]
    held = np.cumsum(windows**2 * weights, axis=1)
    needed = np.argmax(np.all(held >= HELD_INFORMATION * held[:, -1:], axis=0))
    return min(int(2 ** np.ceil(np.log2(needed))), lmax)


def _even_grid(limits: Limits, metric: Metric, step: float) -> PolarGrid:
    radius = np.radians(limits.radius_deg)
    size_steps = np.log(limits.size_max_deg / limits.size_min_deg) * metric.per_ln_size / step
    ring_steps = radius * metric.per_radian / step
    sizes = int(np.clip(size_steps + 2, *SIZE_COUNTS))
    rings = int(np.clip(ring_steps + 2, *RING_COUNTS))
    azimuths = int(np.clip(2 * np.pi * ring_steps, *AZIMUTH_COUNTS))
    return PolarGrid(
        np.geomspace(limits.size_min_deg, limits.size_max_deg, sizes),
        np.linspace(0, radius, rings),
        np.linspace(0, 2 * np.pi, azimuths, endpoint=False),
    )


def _lost_fractions(band: BandLikelihood, grid: PolarGrid) -> Real:
    """[size, radius, azimuth], and zero where no source of the prior would feel the loss."""
    windows = band.windows(grid.sizes_deg)
    loss = band.loss(grid, windows)
    is_felt = np.einsum("...ii", loss) * band.model.largest_amplitude**2 / 2 > SLIGHT_LN_RATIO
    return np.where(is_felt, lost_fraction(band.plain_information(grid, windows), loss), 0.0)
