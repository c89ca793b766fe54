"""Null skies without their maps, for runs that ask for the large-angle statistics alone.

A sky's masked modes and filtered multipoles are Gaussian, so one matrix product draws them from
their exact covariance. The rest is the powers of the higher multipoles and what they add to the
antipodal sum. Each is a sum over many modes, and moves the statistics little. It is drawn as a
Gaussian about its regression on the low powers, which is measured on some skies that have maps.
"""

from collections.abc import Iterable

import numpy as np
from scipy import linalg

from pycore.anomalies.large_angle.measure import LargeAngles
from pycore.anomalies.large_angle.projection import Projected, Projection
from pycore.arrays import Floats, Real, Single
from pycore.inference.packed_matrix import PackedMatrix
from pycore.runtime import ranks
from pycore.sky import modes
from pycore.sky.floor import without_floor
from pycore.sky.marginalised import FIRST_MULTIPOLE, LOW_MODES
from pycore.sky.transform import transform

# They fix the rest's mean to 1/45 of its scatter.
PILOT_SKIES = 2048
# The rest's scatter may move a statistic by this share of its own, which is 2% of its variance.
LARGEST_SHIFT = 0.15
# The mask hides some sums of modes, and rounding could make their variance negative. So each
# number gains this share of its variance.
ADDED_VARIANCE = 1e-4
COLUMNS_IN_TASK = 16


def direct_draws(
    measure: LargeAngles, fit_weights: Real, null_maps: Iterable[Floats]
) -> "DirectDraws | None":
    """The draws, or None if the higher multipoles matter too much. Every MPI rank calls it.

    Parameters
    ----------
    measure : LargeAngles
        The statistics.
    fit_weights : ndarray
        [template, pixel]: the maps whose products with a sky are the amplitudes that it loses.
    null_maps : iterable of ndarray
        Blocks [sky, pixel] of null skies, about `PILOT_SKIES` in all and the same on every rank.
    """
    pilot = Projected(*map(np.concatenate, zip(*map(measure.projection, null_maps), strict=True)))
    rest = _Rest(pilot, measure.projection.modes_lmax)

    values = measure.measure_projected(pilot)
    expected = rest.completed(pilot.modes, pilot.filtered, np.zeros((len(values), rest.size)))
    shifts = np.median(np.abs(measure.measure_projected(expected) - values), axis=0)
    scatters = np.median(np.abs(values - np.median(values, axis=0)), axis=0)
    if ranks.from_root(bool(np.any(shifts > LARGEST_SHIFT * scatters))):
        return None

    try:
        factor = _factor(covariance(measure.projection, fit_weights))
    except linalg.LinAlgError:
        return None
    return DirectDraws(measure, factor, rest)


class DirectDraws:
    """The statistics of null skies, from independent normal numbers. `direct_draws` makes it.

    Attributes
    ----------
    size : int
        The normal numbers that a sky takes.
    """

    def __init__(self, measure: LargeAngles, factor: Real, rest: "_Rest") -> None:
        self._measure = measure
        self._rest = rest
        self._linear_size = len(factor)
        self._mode_count = (measure.projection.modes_lmax + 1) ** 2
        self._factor = PackedMatrix(factor.T, np.float32)
        self.size = self._linear_size + rest.size

    def measure_normals(self, normals: Single, *, scans: bool = True) -> Real:
        """[sky, description], from [sky, size]."""
        linear = self._factor.times(normals[:, : self._linear_size])
        drawn, filtered = np.split(linear, [self._mode_count - LOW_MODES], axis=1)
        own_modes = np.pad(drawn, [(0, 0), (LOW_MODES, 0)])
        rest_normals = normals[:, self._linear_size :]
        skies = self._rest.completed(own_modes, filtered.astype(float), rest_normals)
        return self._measure.measure_projected(skies, scans=scans)


class _Rest:
    """The high powers and the antipodal sum, given the powers to `last`."""

    def __init__(self, pilot: Projected, last: int) -> None:
        rest = np.column_stack([pilot.powers[:, last + 1 :], pilot.antipodal])
        known = self._regressors(pilot.powers[:, : last + 1])
        scales = known.mean(axis=0)
        self._slopes = np.linalg.lstsq(known / scales, rest)[0] / scales[:, None]

        residuals = rest - known @ self._slopes
        self._factor = _factor(residuals.T @ residuals / (len(known) - scales.size))
        self.size = len(self._factor)

    def completed(self, own_modes: Floats, filtered: Real, normals: Floats) -> Projected:
        low_powers = modes.sum_by_degree(np.square(own_modes)).astype(float)
        rest = self._regressors(low_powers) @ self._slopes + normals @ self._factor.T
        return Projected(own_modes, filtered, np.hstack([low_powers, rest[:, :-1]]), rest[:, -1])

    @staticmethod
    def _regressors(low_powers: Real) -> Real:
        return np.column_stack([np.ones(len(low_powers)), low_powers[:, FIRST_MULTIPOLE:]])


def covariance(projection: Projection, fit_weights: Real) -> Real:
    """Of a null sky's modes from ℓ = 2, and then its filters' products. Every MPI rank calls it."""
    held = without_floor(projection.instrument)
    noise = np.where(held.mask, held.white_variance, 0.0).astype(np.float32)
    whole = transform(held.nside, held.lmax, single=True)
    linear = Projection(projection.instrument, projection.modes_lmax, projection.filters)

    def columns(weights: Real) -> Real:
        if held.template_names:
            weights = weights - (weights @ held.templates.T) @ fit_weights
        single = weights.astype(np.float32)
        maps = whole.synthesise(whole.adjoint(single), held.smooth_spectrum[None])
        maps *= held.mask
        maps += noise * single
        if held.template_names:
            maps -= (maps @ fit_weights.T) @ held.templates
        projected = linear(maps)
        return np.hstack([projected.modes[:, LOW_MODES:], projected.filtered])

    blocks = ranks.map_tasks(
        lambda indices: columns(projection.mode_weights(indices)),
        ranks.batches(range(LOW_MODES, (projection.modes_lmax + 1) ** 2), COLUMNS_IN_TASK),
        label="Batches of the null skies' covariance",
    )
    if len(projection.filters):
        blocks.append(columns(projection.filters))
    # Each element is taken from its later mode's column, which is fainter and so less rounded.
    lower = np.tril(np.vstack(blocks))
    return lower + np.tril(lower, -1).T


def _factor(matrix: Real) -> Real:
    """Cholesky's lower factor, with a little variance added."""
    # A number may never vary, as the antipodal sum on half a sky.
    added = ADDED_VARIANCE * matrix.diagonal() + np.finfo(float).tiny
    return linalg.cholesky(matrix + np.diag(added), lower=True)
