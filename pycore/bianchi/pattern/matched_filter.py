"""The map's likelihood for a pattern b and a spectrum, up to one multipole.

At a reference spectrum S, the data enter only through y = TᵀC⁻¹d and P = TᵀC⁻¹T, where T makes a map of the modes:
ln L = y·b − b·P·b/2. Another spectrum adds T ΔS Tᵀ to C, so it too needs nothing but y and P.
Spectra are rows of C_ℓ from ℓ = 0, and None stands for the reference.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.linalg

from pycore.arrays import Complex, Real, product
from pycore.bianchi.pattern import template
from pycore.errors import ConvergenceError
from pycore.sky import modes

# In χ², and as a share of it.
GRAM_ERROR, GRAM_RELATIVE_ERROR = 2e-3, 1e-4
MAX_ITERATIONS = 10_000


class Fit(NamedTuple):
    """With a = w (cos γ, sin γ), ln L rises by a·q − a·F·a/2 when the pattern is added."""

    q: Real
    information: Real


@dataclass(frozen=True)
class _Whitened:
    """y and P are in units of the reference's rms in each mode, so P has eigenvalues from 0 to 1."""

    spectrum: Real
    """The reference, with ones for the monopole and dipole, at which y and P are zero."""
    filtered: Real
    precision: Real
    relative_error: float = 0.0
    """Of b·P·b, measured against exact solves."""
    ln_offset: float = 0.0
    """ln L at the reference, over that at the observation's spectrum."""

    @property
    def lmax(self) -> int:
        return self.spectrum.size - 1

    def whiten(self, values: Complex) -> Complex:
        return values / np.sqrt(self.spectrum)

    def ratios(self, spectra: Real) -> Real:
        return np.where(
            np.arange(self.lmax + 1) < 2, 1.0, spectra[..., : self.lmax + 1] / self.spectrum
        )


class DiagonalLikelihood(_Whitened):
    """No mask and even noise. `precision` has one value for each ℓ."""

    @cached_property
    def _power(self) -> Real:
        return modes.sum_by_degree(self.filtered**2)

    @property
    def seen_modes(self) -> float:
        """The trace of P, which is the mean of y·y."""
        return float(self.precision[modes.degrees(self.lmax)].sum())

    def without_pattern(self, spectra: Real) -> Real:
        change = self.ratios(spectra) - 1
        growth, counts = 1 + self.precision * change, 2 * np.arange(self.lmax + 1) + 1
        return (
            self.ln_offset
            + np.sum(self._power * change / growth - counts * np.log(growth), axis=-1) / 2
        )

    def fit(self, values: Complex, alpha: Real, beta: Real, spectra: Real | None) -> Fit:
        values = self.whiten(values)
        weighted = (
            values
            if spectra is None
            else values / (1 + self.precision * (self.ratios(spectra) - 1))
        )
        norms = 2 * np.einsum("nl,l", (values.conj() * weighted).real, self.precision)
        q = np.einsum("nkm,m->nk", template.rotate(weighted, alpha, beta), self.filtered)
        return Fit(q, norms[:, None, None] * np.eye(2))

    def mean_information(self, values: Complex, alpha: Real, beta: Real) -> Real:
        """F averaged over γ at the reference, [pattern, orientation], or with one column for all."""
        return 2 * np.einsum("nl,l", np.abs(self.whiten(values)) ** 2, self.precision)[:, None]

    def centred(self, spectrum: Real) -> Self:
        return self

    def miss(self, spectra: Real) -> float:
        return 0.0


class DenseLikelihood(_Whitened):
    @cached_property
    def _degrees(self) -> np.ndarray:
        return modes.degrees(self.lmax)

    @cached_property
    def _eigenmodes(self) -> tuple[Real, Real]:
        """P's eigenvalues, and the share of each eigenvector at each ℓ."""
        values, vectors = scipy.linalg.eigh(self.precision, driver="evd")
        return np.clip(values, 0, 1), modes.sum_by_degree(vectors.T**2)

    @cached_property
    def _curvature(self) -> Real:
        """The Hessian of ln det C in ln C_ℓ."""
        squares = modes.sum_by_degree(modes.sum_by_degree(self.precision**2), axis=0)
        return np.diag(modes.sum_by_degree(self.precision.diagonal())) - squares

    @property
    def seen_modes(self) -> float:
        return float(self.precision.trace())

    def _ln_determinant(self, ratios: Real) -> Real:
        """Exact for a change of amplitude, and to second order in the rest. Only half-hidden modes add more."""
        (values, shares), logs = self._eigenmodes, np.log(ratios)
        level = np.average(
            logs, axis=1, weights=np.abs(self._curvature.diagonal()) + 1e-12, keepdims=True
        )
        growth, rest = 1 + values * np.expm1(level), logs - level
        slopes = (
            product(values * np.exp(level) / growth, shares) + product(rest, self._curvature) / 2
        )
        return np.log(growth).sum(axis=1) + np.einsum("nl,nl->n", rest, slopes)

    def without_pattern(self, spectra: Real) -> Real:
        ratios = self.ratios(spectra)
        pull = (ratios - 1)[:, self._degrees] * self.filtered
        gain = np.einsum("nm,m", pull, self.filtered) - self._gram(pull[:, None], ratios)[:, 0, 0]
        return self.ln_offset + (gain - self._ln_determinant(ratios)) / 2

    def miss(self, spectra: Real) -> float:
        """The rms error of `without_pattern` at these spectra."""
        exact = [self.centred(spectrum).ln_offset for spectrum in spectra]
        return float(np.sqrt(np.mean((self.without_pattern(spectra) - exact) ** 2)))

    def fit(self, values: Complex, alpha: Real, beta: Real, spectra: Real | None) -> Fit:
        patterns = template.rotate(self.whiten(values), alpha, beta)
        q = np.einsum("nkm,m->nk", patterns, self.filtered)
        if spectra is None:
            return Fit(q, np.einsum("nim,njm->nij", patterns, self._multiply(patterns)))
        ratios = self.ratios(spectra)
        pull = (ratios - 1)[:, None, self._degrees] * self.filtered
        gram = self._gram(np.concatenate([patterns, pull], axis=1), ratios)
        return Fit(q - gram[:, :2, 2], gram[:, :2, :2])

    def mean_information(self, values: Complex, alpha: Real, beta: Real) -> Real:
        """F averaged over γ at the reference, [pattern, orientation]. Each orientation's matrix serves all patterns."""
        size, values = self.lmax + 1, self.whiten(values)
        basis = template.rotate(np.ones((alpha.size, size), complex), alpha, beta)
        result = np.zeros((len(values), alpha.size))
        for ell in range(2, size):
            block = slice(ell**2, (ell + 1) ** 2)
            images = product(
                basis[..., block].reshape(2 * alpha.size, -1), self.precision[block]
            ).reshape(basis.shape)
            even = modes.sum_by_degree(np.einsum("nkm,nkm->nm", images, basis))
            odd = modes.sum_by_degree(images[:, 0] * basis[:, 1] - images[:, 1] * basis[:, 0])
            pairs = values[:, ell, None] * values.conj()
            result += product(np.hstack([pairs.real, pairs.imag]), np.hstack([even, odd]).T) / 2
        return result

    def centred(self, spectrum: Real) -> Self:
        """The same likelihood about another reference, exactly."""
        ratios = self.ratios(spectrum)
        change, root = (ratios - 1)[self._degrees], np.sqrt(ratios)[self._degrees]
        factors = scipy.linalg.lu_factor(np.eye(change.size) + self.precision * change)
        filtered, precision = (
            scipy.linalg.lu_solve(factors, each) for each in (self.filtered, self.precision)
        )
        gain = (
            np.sum(self.filtered * change * filtered) - np.log(np.abs(factors[0].diagonal())).sum()
        )
        precision = np.ascontiguousarray(root[:, None] * (precision + precision.T) / 2 * root)
        return type(self)(
            self.spectrum * ratios,
            root * filtered,
            precision,
            self.relative_error,
            float(self.ln_offset + gain / 2),
        )

    def _multiply(self, vectors: Real) -> Real:
        return product(vectors.reshape(-1, vectors.shape[-1]), self.precision).reshape(
            vectors.shape
        )

    def _gram(self, vectors: Real, ratios: Real) -> Real:
        """v·P′·v′ for each row's vectors and spectrum, where P′ = P (1 + ΔS P)⁻¹.

        The estimate's error is of second order in the residual, so near the reference one product is enough.
        """
        gram, rows = np.empty((*vectors.shape[:2], vectors.shape[1])), np.arange(len(vectors))
        change, lowest, highest = (
            (ratios - 1)[:, None, self._degrees],
            ratios.min(axis=1),
            ratios.max(axis=1),
        )
        guess = vectors / (1 + change)
        for _ in range(MAX_ITERATIONS):
            images = self._multiply(guess)
            residual = vectors - guess - change * images
            gram[rows] = np.einsum("nim,njm->nij", images, vectors + residual)
            bound = np.einsum("nim,nim->ni", residual, residual) / lowest[rows, None]
            rough = np.any(
                bound > GRAM_ERROR + GRAM_RELATIVE_ERROR * np.einsum("nii->ni", gram[rows]), axis=1
            )
            if not rough.any():
                return (gram + gram.swapaxes(1, 2)) / 2
            rows, vectors, change = rows[rough], vectors[rough], change[rough]
            guess = guess[rough] + 2 / (lowest + highest)[rows, None, None] * residual[rough]
        raise ConvergenceError(
            "a spectrum lies too far from sky.spectrum for the masked likelihood"
        )


Likelihood = DiagonalLikelihood | DenseLikelihood
