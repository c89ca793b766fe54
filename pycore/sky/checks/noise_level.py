"""How much white noise a map really holds, as a multiple of what its description says.

In a small disc, the modes that diagonalise both the CMB's covariance and the noise's are independent. Those in which
the CMB is faint show the noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, null_space
from scipy.optimize import minimize

from pycore.arrays import Real
from pycore.sky.checks.discs import disc_within, radial_matrix, spread_centres
from pycore.sky.geometry import pixel_directions
from pycore.sky.observation import Observation
from pycore.sky.radial_table import radial_table

DISCS, PIXELS_PER_DISC, FEWEST_PIXELS = 32, 220, 24
# Modes are used up to this ratio of the CMB's variance to the noise's. The CMB's level is fitted too, so that a
# spectrum or beam that is a little off does not pass for noise.
HIGHEST_SIGNAL_TO_NOISE = 30.0
SIGNAL_LEVEL_SD = 0.3
# With fewer modes than this in which the noise matters, there is nothing to measure.
FEWEST_MODES = 8
# Noise is measured down to this share of the stated variance.
LEAST_LEVEL = 1e-4
# A disc whose χ² is this many σ above the typical one holds a point source or the like.
OUTLIER_SIGMAS = 6.0


class NoiseLevel(NamedTuple):
    level: float
    """The variance that the map holds, over the stated one."""
    significance: float
    """How far that is from 1, in σ."""
    doubt: float
    """How far the level would move if the CMB's faintest modes were modelled badly, as near a band limit."""


class _Modes(NamedTuple):
    """Variances are in units of the stated noise's."""

    signal: Real
    squares: Real
    disc: np.ndarray

    def of(self, used: np.ndarray) -> "_Modes":
        return _Modes(*(column[used] for column in self))


def measure_noise(observation: Observation) -> NoiseLevel:
    modes = _faint_modes(observation)
    if np.sum((1 + modes.signal) ** -2.0) < FEWEST_MODES:
        return NoiseLevel(1.0, 0.0, np.inf)
    modes = _without_outliers(modes)
    cost, level = _fit(modes, (LEAST_LEVEL, np.inf))
    cost_as_stated = _fit(modes, (1.0, 1.0))[0]
    significance = np.sqrt(2 * max(cost_as_stated - cost, 0.0))
    return NoiseLevel(level, float(significance), float(np.quantile(modes.signal, 0.1)))


def _faint_modes(observation: Observation) -> _Modes:
    table = radial_table(observation.signal_spectrum)
    radius = np.sqrt(PIXELS_PER_DISC * observation.pixel_area / np.pi)
    columns = [(np.empty(0), np.empty(0), np.empty(0, int))]
    for number, centre in enumerate(spread_centres(observation.mask, 1.5 * radius, DISCS)):
        pixels = disc_within(observation.mask, centre, radius)
        if pixels.size < FEWEST_PIXELS:
            continue
        directions = pixel_directions(observation.nside, pixels)
        weights = observation.noise.variance[pixels] ** -0.5
        covariance = radial_matrix(table, directions, directions)
        covariance += observation.unresolved_variance * np.eye(pixels.size)
        # Orthonormal for the noise, and blind to the monopole and dipole.
        basis = weights[:, None] * null_space(np.c_[np.ones(pixels.size), directions].T * weights)
        signal, vectors = eigh(basis.T @ covariance @ basis, driver="evd")
        values = observation.data[pixels] @ basis @ vectors
        columns.append((np.maximum(signal, 0.0), values**2, np.full(signal.size, number)))
    modes = _Modes(*map(np.concatenate, zip(*columns, strict=True)))
    return modes.of(modes.signal < HIGHEST_SIGNAL_TO_NOISE)


def _without_outliers(modes: _Modes) -> _Modes:
    _, discs, counts = np.unique(modes.disc, return_inverse=True, return_counts=True)
    powers = np.bincount(discs, modes.squares / (1 + modes.signal)) / counts
    allowed = max(np.median(powers), 1.0) * (1 + OUTLIER_SIGMAS * np.sqrt(2 / counts))
    return modes.of((powers <= allowed)[discs])


def _fit(modes: _Modes, allowed_levels: tuple[float, float]) -> tuple[float, float]:
    """The least −ln L, and the noise level that gives it."""

    def cost(ln_levels: Real) -> tuple[float, Real]:
        parts = np.exp(ln_levels)[:, None] * np.array([modes.signal, np.ones(modes.signal.size)])
        variances = parts.sum(axis=0)
        pull = ln_levels[0] / SIGNAL_LEVEL_SD
        value = np.sum(np.log(variances) + modes.squares / variances) + pull**2
        gradient = np.einsum("pm,m", parts, (1 - modes.squares / variances) / variances)
        gradient[0] += 2 * pull / SIGNAL_LEVEL_SD
        return float(value / 2), gradient / 2

    start = np.clip(np.mean(modes.squares / (1 + modes.signal)), *allowed_levels)
    bounds = [(-3.0, 3.0), tuple(np.log(allowed_levels))]
    found = minimize(cost, np.log([1.0, start]), jac=True, bounds=bounds, method="L-BFGS-B")
    return float(found.fun), float(np.exp(found.x[1]))
