"""How much white noise a map really holds, as a multiple of what its description says.

In a small disc, the modes that diagonalise both the CMB's covariance and the noise's are
independent. Those in which the CMB is faint show the noise. Correlated noise counts with the CMB.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, null_space
from scipy.optimize import minimize

from pycore.arrays import Flags, Indices, Real
from pycore.sky.checks.discs import disc_within, radial_matrix, spread_centres
from pycore.sky.geometry import pixel_directions
from pycore.sky.marginalised import marginalised_modes
from pycore.sky.observation import Observation
from pycore.sky.radial_table import radial_table

DISCS = 32
PIXELS_PER_DISC = 220
# The least distance between discs, in their radii.
DISC_SPACING = 1.5
# A disc of which the mask keeps fewer is left out.
FEWEST_PIXELS = 24
# Modes are used up to this ratio of the CMB's variance to the noise's.
HIGHEST_SIGNAL_TO_NOISE = 30.0
# The CMB's level is fitted too, so that a spectrum or beam that is a little off does not pass for
# noise. Its logarithm has a Gaussian prior of this width, within these bounds.
SIGNAL_LEVEL_SD = 0.3
LN_SIGNAL_LEVELS = (-3.0, 3.0)
# With fewer modes than this in which the noise matters, there is nothing to measure.
FEWEST_MODES = 8
# Noise is measured down to this fraction of the stated variance.
LEAST_LEVEL = 1e-4
# A disc whose χ² is this many σ above the typical one holds a point source or the like.
OUTLIER_SIGMAS = 6.0
# The CMB's variance at this quantile of the modes could be taken for noise.
DOUBT_QUANTILE = 0.1


class NoiseLevel(NamedTuple):
    """The noise that a map holds.

    Attributes
    ----------
    level : float
        Its variance, over the stated one.
    significance : float
        How far that is from 1, in σ.
    doubt : float
        How far the level would move if the CMB's faintest modes were modelled badly, as they are
        near a band limit.
    """

    level: float
    significance: float
    doubt: float


class _Modes(NamedTuple):
    """For each mode, in units of the stated noise variance."""

    signal: Real
    """The CMB's variance."""
    squares: Real
    """The square of the map's value."""
    disc: Indices
    """The number of its disc."""

    def of(self, used: Flags) -> "_Modes":
        return _Modes(self.signal[used], self.squares[used], self.disc[used])


class _Fit(NamedTuple):
    cost: float
    """The least −ln L."""
    level: float
    """The noise level that gives it."""


def measure_noise(observation: Observation) -> NoiseLevel:
    """By maximum likelihood. Where the CMB hides the noise, it is the stated level, at 0σ."""
    modes = _modes(observation)
    modes = modes.of(modes.signal < HIGHEST_SIGNAL_TO_NOISE)
    if np.sum((1 + modes.signal) ** -2.0) < FEWEST_MODES:
        return NoiseLevel(level=1.0, significance=0.0, doubt=np.inf)

    modes = _without_outliers(modes)
    free = _fit(modes, allowed_levels=(LEAST_LEVEL, np.inf))
    as_stated = _fit(modes, allowed_levels=(1.0, 1.0))
    return NoiseLevel(
        level=free.level,
        significance=float(np.sqrt(2 * max(as_stated.cost - free.cost, 0.0))),
        doubt=float(np.quantile(modes.signal, DOUBT_QUANTILE)),
    )


def misfit(observation: Observation) -> float:
    """The discs' least −ln L, for comparing spectra under one mask and one stated white noise."""
    modes = _modes(observation)
    return _fit(modes, allowed_levels=(LEAST_LEVEL, np.inf)).cost if modes.signal.size else 0.0


def _modes(observation: Observation) -> _Modes:
    table = radial_table(observation.smooth_spectrum)
    radius = np.sqrt(PIXELS_PER_DISC * observation.pixel_area / np.pi)
    centres = spread_centres(observation.mask, DISC_SPACING * radius, DISCS)

    by_disc = [_Modes(np.empty(0), np.empty(0), np.empty(0, int))]
    for number, centre in enumerate(centres):
        pixels = disc_within(observation.mask, centre, radius)
        if pixels.size >= FEWEST_PIXELS + len(observation.template_names):
            by_disc.append(_disc_modes(observation, table, pixels, number))

    return _Modes(*map(np.concatenate, zip(*by_disc, strict=True)))


def _disc_modes(observation: Observation, table: Real, pixels: Indices, number: int) -> _Modes:
    directions = pixel_directions(observation.nside, pixels)
    covariance = radial_matrix(table, directions, directions)
    covariance += observation.unresolved_variance * np.eye(pixels.size)

    # Orthonormal for the noise, and blind to the marginalised modes.
    modes = np.vstack([marginalised_modes(directions), *_unit_templates(observation, pixels)])
    weights = observation.noise.variance[pixels] ** -0.5
    basis = weights[:, None] * null_space(modes * weights)

    signal, vectors = eigh(basis.T @ covariance @ basis, driver="evd")
    values = observation.data[pixels] @ basis @ vectors
    return _Modes(np.maximum(signal, 0.0), values**2, np.full(signal.size, number))


def _unit_templates(observation: Observation, pixels: Indices) -> list[Real]:
    """Those that the disc holds, scaled so that none is lost in the rounding of another."""
    parts = [template[pixels] for template in observation.templates]
    return [part / np.abs(part).max() for part in parts if part.any()]


def _without_outliers(modes: _Modes) -> _Modes:
    _, discs, counts = np.unique(modes.disc, return_inverse=True, return_counts=True)
    powers = np.bincount(discs, modes.squares / (1 + modes.signal)) / counts
    allowed = max(np.median(powers), 1.0) * (1 + OUTLIER_SIGMAS * np.sqrt(2 / counts))
    return modes.of((powers <= allowed)[discs])


def _fit(modes: _Modes, allowed_levels: tuple[float, float]) -> _Fit:
    stated_parts = np.array([modes.signal, np.ones(modes.signal.size)])

    def cost(ln_levels: Real) -> tuple[float, Real]:
        """−ln L and its gradient, for the levels of the CMB and of the noise."""
        parts = np.exp(ln_levels)[:, None] * stated_parts
        variances = parts.sum(axis=0)
        pull = ln_levels[0] / SIGNAL_LEVEL_SD
        value = np.sum(np.log(variances) + modes.squares / variances) + pull**2

        gradient = np.einsum("pm,m", parts, (1 - modes.squares / variances) / variances)
        gradient[0] += 2 * pull / SIGNAL_LEVEL_SD
        return float(value / 2), gradient / 2

    start = np.clip(np.mean(modes.squares / (1 + modes.signal)), *allowed_levels)
    bounds = [LN_SIGNAL_LEVELS, tuple(np.log(allowed_levels))]
    found = minimize(cost, np.log([1.0, start]), jac=True, bounds=bounds, method="L-BFGS-B")
    return _Fit(cost=float(found.fun), level=float(np.exp(found.x[1])))
