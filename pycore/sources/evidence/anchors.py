"""A band's approximate F, made exact at a few anchors by solves, and better between them.

The error of the share is interpolated as a Gaussian process.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import RBFInterpolator

from pycore.arrays import Indices, Real
from pycore.sky import harmonics
from pycore.sky.geometry import offset
from pycore.sources.evidence.band_likelihood import SMALLEST_SHARE, BandLikelihood, PolarGrid
from pycore.sources.evidence.exact_information import InformationLevel
from pycore.sources.model import floor
from pycore.sources.model.metric import Metric, profile_metrics
from pycore.sources.model.templates import isotropic_information

# The process has this length in the `Metric`, and this much of its variance as noise.
ERROR_LENGTH = 1.5
NUGGET = 1e-7
# No point is asked to keep less than this fraction of its error.
LEAST_ERROR = 1e-3
# To be added at once.
MOST_ANCHORS = 64
# Of the solves, relative to F.
ANCHOR_ACCURACY = 1e-5
POLE = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class AnchoredShare:
    """A band's share as in `ShareSpline`, with the error that the anchors show taken out.

    Attributes
    ----------
    rough : callable or None
        The share without them.
    coordinates, changes : ndarray
        Each anchor's place in the process, and its exact share less the rough one.
    """

    rough: Callable[[PolarGrid], Real] | None
    metric: Metric
    coordinates: Real
    changes: Real

    def __call__(self, grid: PolarGrid) -> Real:
        change = self._process(_coordinates(grid.points().reshape(-1, 3), self.metric))
        change = change.reshape(*(axis.size for axis in grid), *change.shape[1:])
        return change + (np.eye(change.shape[-1]) if self.rough is None else self.rough(grid))

    @cached_property
    def _process(self) -> RBFInterpolator:
        return RBFInterpolator(
            self.coordinates,
            self.changes,
            kernel="gaussian",
            epsilon=1.0,
            degree=-1,
            smoothing=NUGGET,
        )


def anchored(
    band: BandLikelihood, centre: Real, exact: InformationLevel, points: Real, allowed: Real
) -> BandLikelihood:
    """The band with as many anchors as it needs, which may be none.

    Parameters
    ----------
    centre : ndarray
        The middle of its limits, in the frame that `exact` takes.
    points : ndarray
        Rows as in `PolarPoint`, among which the anchors are chosen.
    allowed : ndarray
        [point]: the fraction of its first error that F₀ may keep.
    """
    points = points[allowed < 1]
    if not points.size:
        return band
    share = band.share
    if not isinstance(share, AnchoredShare):
        profiles = len(band.model.profiles)
        nothing = np.empty((0, profiles, profiles))
        share = AnchoredShare(share, finest_metric(band), np.empty((0, 4)), nothing)

    coordinates = _coordinates(points, share.metric)
    allowed_variance = np.maximum(allowed[allowed < 1], LEAST_ERROR) ** 2
    chosen = _choose(share.coordinates, coordinates, allowed_variance)
    if not chosen.size:
        return band

    changes = _share_changes(replace(band, share=share.rough), centre, exact, points[chosen])
    share = replace(
        share,
        coordinates=np.concatenate([share.coordinates, coordinates[chosen]]),
        changes=np.concatenate([share.changes, changes]),
    )
    return replace(band, share=share)


def with_rougher_error(band: BandLikelihood) -> BandLikelihood:
    """With any anchors trusted only half as far, so that `anchored` lays more between them."""
    share = band.share
    if not isinstance(share, AnchoredShare):
        return band
    metric = Metric(*(2 * each for each in share.metric))
    return replace(band, share=replace(share, metric=metric, coordinates=2 * share.coordinates))


def has_anchors(bands: Sequence[BandLikelihood]) -> bool:
    """Whether any of them has."""
    return any(isinstance(band.share, AnchoredShare) for band in bands)


def finest_metric(band: BandLikelihood) -> Metric:
    """Of any profile, at the band's middle size."""
    size_deg = np.sqrt(band.limits.size_min_deg * band.limits.size_max_deg)
    weights = band.isotropic_weights[: harmonics.band_limit(band.centred_alm) + 1]
    return Metric(*np.max(profile_metrics(band.model, size_deg, weights), axis=0))


def _coordinates(points: Real, metric: Metric) -> Real:
    """[point, 4], in which the process has the covariance exp(−distance²)."""
    sizes_deg, radii, azimuths = points.T
    centres = metric.per_radian * offset(POLE, radii, azimuths)
    ln_sizes = metric.per_ln_size * np.log(sizes_deg)
    return np.column_stack([ln_sizes, centres]) / (np.sqrt(2) * ERROR_LENGTH)


def _choose(earlier: Real, offered: Real, allowed_variance: Real) -> Indices:
    """Each is the offered point that is least sure given those before: a pivoted Cholesky step."""
    coordinates = np.concatenate([earlier, offered])
    variance = np.ones(len(coordinates))
    columns: list[Real] = []

    def pivot_on(point: int) -> None:
        covariance = np.exp(-np.sum((coordinates - coordinates[point]) ** 2, axis=1))
        covariance -= sum(column * column[point] for column in columns)
        columns.append(covariance / np.sqrt(variance[point] + NUGGET))
        variance[:] -= columns[-1] ** 2

    for point in range(len(earlier)):
        pivot_on(point)

    chosen: list[int] = []
    while len(chosen) < MOST_ANCHORS:
        excess = variance[len(earlier) :] / allowed_variance
        if excess.max() <= 1:
            break
        chosen.append(int(np.argmax(excess)))
        pivot_on(len(earlier) + chosen[-1])
    return np.array(chosen, int)


def _share_changes(
    band: BandLikelihood, centre: Real, exact: InformationLevel, anchors: Real
) -> Real:
    """[anchor, profile, profile]: the exact G of `ShareSpline` less the band's."""
    sizes_deg, radii, azimuths = anchors.T
    solved = exact(sizes_deg, offset(centre, radii, azimuths), ANCHOR_ACCURACY)
    windows = band.windows(sizes_deg)
    gain = floor.gain_matrices(band.instrument, windows)
    isotropic = isotropic_information(windows, band.isotropic_weights)

    wanted = np.linalg.solve(solved.q_correction @ gain @ gain, solved.information)
    wanted += SMALLEST_SHARE * isotropic
    present = np.empty(wanted.shape)
    for row, anchor in enumerate(anchors):
        grid = PolarGrid(*anchor[:, None])
        present[row] = band.plain_information(grid, windows[row, None])[0, 0, 0]
        if band.centred_foregrounds:
            wanted[row] += band.loss(grid, windows[row, None])[0, 0, 0]

    change = np.linalg.cholesky(wanted) - np.linalg.cholesky(present)
    return np.linalg.solve(np.linalg.cholesky(isotropic), change)
