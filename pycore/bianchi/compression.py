"""From an Observation to the y and P of its likelihood."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.linalg

from pycore.arrays import Complex, Real
from pycore.bianchi import modes, template
from pycore.bianchi.likelihood import DenseLikelihood, DiagonalLikelihood, Likelihood, product
from pycore.config.bianchi import BianchiSettings
from pycore.errors import ConvergenceError
from pycore.runtime import ranks
from pycore.runtime.checkpoint import remembered
from pycore.runtime.streams import stream
from pycore.sky import harmonics
from pycore.sky.geometry import pixel_directions
from pycore.sky.inverse_covariance import InverseCovariance
from pycore.sky.observation import Observation

# The relative error allowed in b·P·b, and the accuracies of the solves that are tried in turn to reach it.
ALLOWED_ERROR = 2e-3
SOLVE_ACCURACIES = (1e-3, 1e-5, 1e-7)
# Solves below this multipole are tighter: their errors are larger, and patterns are strongest there.
EASY_MULTIPOLE = 32
PROBES, COLUMNS_IN_TASK = 4, 32
FIRST_MODE = 4


def compress(
    observation: Observation, settings: BianchiSettings, seed: int, inverse: InverseCovariance | None = None
) -> Likelihood:
    basis = _Basis(observation, settings.lmax)
    if settings.mask_method == "noisy" and observation.f_sky < 1:
        return _with_noisy_mask(basis, settings.mask_noise_uK, seed)
    weights = observation.isotropic_weights()[: settings.lmax + 1] * basis.spectrum
    if observation.is_isotropic and (aliased := _aliased_share(observation, settings.lmax)) <= ALLOWED_ERROR / 2:
        found = modes.from_alm(harmonics.analyse(observation.data, settings.lmax), observation.frame)
        return DiagonalLikelihood(
            basis.spectrum, weights[modes.degrees(basis.lmax)] * found / basis.window, weights, aliased
        )
    inverse = inverse or InverseCovariance(observation)
    probes = _Probes(basis, inverse)
    filtered = basis.adjoint(inverse.solve(observation.data, accuracy=1e-3))

    def column(index: int, accuracy: float) -> Real:
        accuracy *= min(modes.degrees(basis.lmax)[index] / EASY_MULTIPOLE, 1) ** 3
        return basis.adjoint(inverse.solve_for_norm(basis.unit_map(index), accuracy=accuracy)[0])

    if observation.is_isotropic:  # the bound on aliasing is a wide one
        diagonal = probes.judged(DiagonalLikelihood(basis.spectrum, filtered, weights))
        if diagonal.relative_error <= ALLOWED_ERROR:
            return diagonal
    for accuracy in SOLVE_ACCURACIES:
        precision = _physical(basis.matrix(f"columns-{accuracy:g}", functools.partial(column, accuracy=accuracy)))
        dense = probes.judged(DenseLikelihood(basis.spectrum, filtered, precision))
        if dense.relative_error <= ALLOWED_ERROR:
            return dense
    raise ConvergenceError("the masked likelihood of the pattern did not converge: the noise may be set too low")


class _Basis:
    """T: modes in units of their rms, seen through the beam."""

    def __init__(self, observation: Observation, lmax: int) -> None:
        self.observation, self.lmax, self.size = observation, lmax, (lmax + 1) ** 2
        self.spectrum = np.where(np.arange(lmax + 1) < 2, 1.0, observation.spectrum[: lmax + 1])
        self.window = (np.sqrt(self.spectrum) * observation.transfer[: lmax + 1])[modes.degrees(lmax)]

    def map(self, values: Real) -> Real:
        return harmonics.synthesise(modes.to_alm(self.window * values, self.observation.frame), self.observation.nside)

    def unit_map(self, index: int) -> Real:
        return self.map(np.eye(1, self.size, index)[0])

    def adjoint(self, pixels: Real) -> Real:
        return self.window * modes.from_alm(harmonics.synthesise_adjoint(pixels, self.lmax), self.observation.frame)

    def matrix(self, name: str, column: Callable[[int], Real]) -> Real:
        """Symmetric, and zero for the monopole and dipole. Each element comes from its earlier mode's column."""

        def block(start: int) -> Real:
            return np.array([column(index) for index in range(start, min(start + COLUMNS_IN_TASK, self.size))])

        blocks = ranks.map_tasks(
            lambda start: remembered(f"{name}-{start}", lambda: block(start)),
            range(FIRST_MODE, self.size, COLUMNS_IN_TASK),
            label="Bianchi: batches of modes to see through the mask",
        )
        matrix = np.zeros((self.size, self.size))
        matrix[FIRST_MODE:, FIRST_MODE:] = np.vstack(blocks)[:, FIRST_MODE:]
        return np.triu(matrix) + np.triu(matrix, 1).T


class _Probes:
    """Random patterns whose weight falls as 1/ℓ, with their exact b·P·b."""

    def __init__(self, basis: _Basis, inverse: InverseCovariance) -> None:
        rng, ell = stream(0, "bianchi probes"), np.arange(basis.lmax + 1)
        whitened: Complex = np.exp(2j * np.pi * rng.random((PROBES, ell.size))) * (ell >= 2) / np.sqrt(ell + 1)
        self.values = whitened * np.sqrt(basis.spectrum)
        self.angles = 2 * np.pi * rng.random(PROBES), np.arccos(np.linspace(0, 0.9, PROBES))
        norms = ranks.map_tasks(
            lambda pattern: inverse.norm(basis.map(pattern), accuracy=1e-5),
            list(template.rotate(whitened, *self.angles)[:, 0]),
            label="Bianchi: checks of the likelihood",
        )
        self.norms = np.array(norms)

    def judged(self, likelihood: Likelihood) -> Likelihood:
        ratios = likelihood.fit(self.values, *self.angles, None).information[:, 0, 0] / self.norms
        return replace(likelihood, relative_error=ranks.from_root(float(np.sqrt(np.mean((ratios - 1) ** 2)))))


def _aliased_share(observation: Observation, lmax: int) -> float:
    """A bound on the share of a multipole's variance that the pixels fold down from finer scales."""
    if 2 * lmax > observation.nside:
        return 1.0
    signal, noise = observation.signal_spectrum, observation.typical_white_variance * observation.pixel_area
    return float(signal[3 * observation.nside - lmax :].max(initial=0.0) / (signal[2 : lmax + 1].min() + noise))


def _physical(precision: Real) -> Real:
    """The solves' errors can push an eigenvalue just outside 0 to 1."""
    values, vectors = scipy.linalg.eigh(precision, driver="evd")
    return product(vectors * np.clip(values, 0, 1), vectors.T)


def _with_noisy_mask(basis: _Basis, noise_uK: float, seed: int) -> DenseLikelihood:
    """Section 3.3 of the paper: loud white noise fills the mask, and the map is then cut to lmax."""
    observation, area, hidden = basis.observation, basis.observation.pixel_area, ~basis.observation.mask
    pixels, kept = observation.data.copy(), np.flatnonzero(observation.mask)
    dipole = np.c_[np.ones(kept.size), pixel_directions(observation.nside, kept)]
    pixels[kept] -= dipole @ np.linalg.lstsq(dipole, pixels[kept])[0]
    pixels[hidden] = noise_uK * stream(seed, "noisy mask").standard_normal(hidden.sum())

    # Dividing twice by the window turns Tᵀ into an analysis into whitened modes. Dropping ℓ < 2 marginalises it.
    scale = area / basis.window[FIRST_MODE:] ** 2
    covariance = basis.matrix("mask", lambda index: basis.adjoint(hidden * basis.unit_map(index)))[
        FIRST_MODE:, FIRST_MODE:
    ]
    covariance *= noise_uK**2 * np.outer(scale, scale)
    covariance += np.diag(1 + observation.typical_white_variance * scale)
    precision = np.pad(scipy.linalg.inv(covariance), (FIRST_MODE, 0))
    filtered = np.einsum("ij,j", precision, np.pad(scale, (FIRST_MODE, 0)) * basis.adjoint(pixels))
    return DenseLikelihood(basis.spectrum, filtered, np.ascontiguousarray(precision))
