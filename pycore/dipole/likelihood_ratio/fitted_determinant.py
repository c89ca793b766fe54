"""ln det C as a smooth function, where a factorisation for each call would be too slow.

Its terms up to v² are exact. The rest is fitted to exact values within the prior, by ever more
terms, until each of those values is predicted well enough by a fit to the others.
"""

from typing import NamedTuple

import healpy
import numpy as np
import scipy  # its stats is slow to import, and loads on first use

from pycore.arrays import Indices, Real
from pycore.dipole.likelihood_ratio.determinant import ExactDeterminant
from pycore.dipole.model.vector_prior import radius_at_pivot
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.sky.geometry import frame_rotation, heights_along
from pycore.sky.workspace import floor_as_noise, shared_pieces

# The error allowed in ln L: a constant, and a fraction of the mean ln L/L₀ of skies that have the
# modulation.
ALLOWED_ERROR = 0.02
ALLOWED_RELATIVE_ERROR = 2e-3
# A node may be missed by this fraction of that, since other points can fare worse.
MISS_AT_NODES = 0.5
# The fit reaches to this A(ℓ). Nearer to the singularity at 1 it would converge slowly.
HIGHEST_AMPLITUDE = 0.5
# These are tried in turn: the degree in v, and a power law's number of weightings in ℓ.
SIZES = ((4, 3), (4, 4), (5, 4), (6, 5), (8, 5))
# Each weighting falls faster than the last by this power of ℓ.
TILT_STEP = 0.5
FIRST_FITTED_DEGREE = 3
NODES_PER_TERM = 2
NODES_IN_TASK = 4
# More than any size needs.
NODES_LOG2 = 11
# Over few multipoles the weightings repeat each other, to within this.
LEAST_SINGULAR_VALUE = 1e-10
# The term that follows the mask sees it at this Nside, and is a series to this degree.
MASK_NSIDE = 8
MASK_DEGREE = 16


class _Basis(NamedTuple):
    powers: Indices
    """[monomial, axis]."""
    weightings: Real
    """[weighting, ℓ]."""


class _Fit(NamedTuple):
    basis: _Basis
    coefficients: Real


class FittedDeterminant:
    """As `ExactDeterminant`, to which it turns where the fit does not hold. Every rank makes it."""

    def __init__(self, exact: ExactDeterminant) -> None:
        self._exact = exact
        self._settings = exact.settings
        self._second_order = exact.second_order()

        instrument = exact.instrument
        kept = healpy.ud_grade(instrument.mask.astype(float), MASK_NSIDE)
        self._kept_shares = kept / kept.sum()
        self._directions = heights_along(frame_rotation(instrument.frame, "galactic"), MASK_NSIDE)
        fits = (self._attempt(self._basis(*size)) for size in SIZES)
        self._fit = next(filter(None, fits), None)

    def __call__(self, vector: Real, alpha: float) -> float:
        """ln det C, less that with no modulation."""
        if self._fit is None or np.linalg.norm(vector) > self._radius(alpha):
            return self._exact(vector, alpha)
        rest = self._terms(self._fit.basis, vector, alpha) @ self._fit.coefficients
        return self._second_order.value(self._weights(vector, alpha)) + float(rest)

    def _basis(self, degree: int, weighting_count: int) -> _Basis:
        powers = np.array(list(np.ndindex((degree + 1,) * 3)))
        is_used = np.isin(powers.sum(axis=1), range(FIRST_FITTED_DEGREE, degree + 1))

        seen = self._exact.seen_modes()
        ell = np.maximum(np.arange(seen.size), 1)
        tilts = np.arange(weighting_count if self._settings.model == "power_law" else 1)
        return _Basis(powers[is_used], seen * ell ** (-TILT_STEP * tilts[:, None]))

    def _attempt(self, basis: _Basis) -> _Fit | None:
        """The fit of these terms, if it is good enough."""
        term_count = (len(basis.powers) + 1) * len(basis.weightings)
        nodes, values = self._exact_values(NODES_PER_TERM * term_count)

        weights = [self._weights(*node) for node in nodes]
        rest = values - [self._second_order.value(each) for each in weights]
        squares = np.array([self._second_order.squared_significance(each) for each in weights])
        # ln L holds half of ln det C.
        allowed = 2 * (ALLOWED_ERROR + ALLOWED_RELATIVE_ERROR * squares / 2)

        design = np.array([self._terms(basis, *node) for node in nodes]) / allowed[:, None]
        lengths = np.maximum(np.linalg.norm(design, axis=0), np.finfo(float).tiny)
        solver = np.linalg.pinv(design / lengths, rtol=LEAST_SINGULAR_VALUE) / lengths[:, None]
        coefficients = solver @ (rest / allowed)
        leverages = np.einsum("nt,tn->n", design, solver)
        misses_if_left_out = (rest / allowed - design @ coefficients) / (1 - leverages)
        is_good = ranks.from_root(np.abs(misses_if_left_out).max() <= MISS_AT_NODES)
        return _Fit(basis, coefficients) if is_good else None

    def _exact_values(self, least_count: int) -> tuple[list[tuple[Real, float]], Real]:
        """The first points of one even sequence in the prior, and ln det C at each."""
        cube = scipy.stats.qmc.Sobol(4, rng=stream(0, "determinant")).random_base2(NODES_LOG2)
        count = NODES_IN_TASK * -(-least_count // NODES_IN_TASK)
        nodes = [self._node(point) for point in cube[:count]]
        values = shared_pieces(
            floor_as_noise(self._exact.instrument),
            lambda batch: np.array([self._exact(*nodes[index]) for index in batch]),
            ranks.batches(range(count), NODES_IN_TASK),
            name="modulation-determinants",
            depends_on=self._settings.question,
            label="Modulation: exact values of the determinant",
        )
        return nodes, np.concatenate(values)

    def _node(self, point: Real) -> tuple[Real, float]:
        """v and α. They crowd towards the prior's edges, where a polynomial strays most."""
        low, high = self._settings.alpha_ends
        alpha = low + (high - low) * np.sin(np.pi / 2 * point[3]) ** 2
        direction = healpy.ang2vec(np.arccos(1 - 2 * point[0]), 2 * np.pi * point[1])
        return self._radius(alpha) * np.sin(np.pi / 2 * np.sqrt(point[2])) * direction, alpha

    def _radius(self, alpha: float) -> float:
        highest = HIGHEST_AMPLITUDE / self._settings.shape(alpha).max()
        return min(radius_at_pivot(self._settings, alpha), highest)

    def _weights(self, vector: Real, alpha: float) -> Real:
        return np.outer(vector, self._settings.shape(alpha))

    def _terms(self, basis: _Basis, vector: Real, alpha: float) -> Real:
        """The functions that are fitted, each for every weighting of the multipoles.

        Were each mode seen at one place n, it would add 2 ln(1 + f(ℓ) v·n). The first function sums
        that over the kept sky. The others are monomials in v, whose degree k brings f(ℓ)ᵏ.
        """
        degrees = np.arange(MASK_DEGREE + 1)
        sums = basis.weightings @ np.vander(self._settings.shape(alpha), degrees.size, True)
        moments = self._kept_shares @ np.vander(-vector @ self._directions, degrees.size, True)
        fitted = slice(FIRST_FITTED_DEGREE, None)
        over_mask = sums[:, fitted] @ (moments[fitted] / degrees[fitted])

        monomials = np.prod(vector**basis.powers, axis=1) * sums[:, basis.powers.sum(axis=1)]
        return np.r_[over_mask, monomials.ravel()]
