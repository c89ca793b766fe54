"""A map's likelihood for the spectrum of its low multipoles, and for templates in them.

At a reference spectrum S, the data enter only through y = TᵀC⁻¹d and P = TᵀC⁻¹T, which
`sky.low_multipoles` makes. A template b raises ln L by y·b − b·P·b/2. Another spectrum adds
T ΔS Tᵀ to C, so it too needs nothing but y and P:

    Δ ln L = y·ΔS (1 + P ΔS)⁻¹ y / 2 − ln det(1 + P ΔS) / 2

Spectra are arrays [row, ℓ] of C_ℓ in µK², from ℓ = 0.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.linalg

from pycore.arrays import Indices, Real, product
from pycore.errors import ConvergenceError
from pycore.sky import modes

# The error allowed in a χ²: a constant, and a fraction of it.
GRAM_ERROR = 2e-3
GRAM_RELATIVE_ERROR = 1e-4
MAX_ITERATIONS = 10_000
# Lets the multipoles be averaged even if none of them has a weight.
LEAST_WEIGHT = 1e-12


class MatchedFilter(NamedTuple):
    """Templates with amplitudes a raise ln L by a·q − a·F·a/2.

    q is an array [row, template], and the Fisher information F is [row, template, template].
    """

    q: Real
    information: Real


@dataclass(frozen=True)
class _Whitened:
    """y and P are in units of the reference's rms in each mode, so P has eigenvalues from 0 to 1.

    Attributes
    ----------
    spectrum : ndarray
        The reference, with ones for the monopole and dipole, at which y and P are zero.
    filtered, precision : ndarray
        y and P.
    relative_error : float
        Of b·P·b, measured against exact solves.
    ln_offset : float
        ln L at the reference, less that at the observation's spectrum.
    """

    spectrum: Real
    filtered: Real
    precision: Real
    relative_error: float = 0.0
    ln_offset: float = 0.0

    @property
    def lmax(self) -> int:
        """The highest multipole."""
        return self.spectrum.size - 1

    def _ratios(self, spectra: Real) -> Real:
        ratios = spectra[..., : self.lmax + 1] / self.spectrum
        return np.where(np.arange(self.lmax + 1) < 2, 1.0, ratios)


class DiagonalLikelihood(_Whitened):
    """With no mask and even noise. `precision` has one value for each ℓ."""

    @property
    def seen_modes(self) -> float:
        """The trace of P, which is the mean of y·y."""
        return float(self.precision[modes.degrees(self.lmax)].sum())

    def variance_ratios(self, spectra: Real) -> Real:
        """[row, ℓ]: the data's variance under each spectrum, over that under the reference."""
        return 1 + self.precision * (self._ratios(spectra) - 1)

    def ln_likelihood(self, spectra: Real) -> Real:
        """Of each spectrum with no template, less that of the observation's spectrum."""
        change = self._ratios(spectra) - 1
        growth = 1 + self.precision * change
        counts = 2 * np.arange(self.lmax + 1) + 1
        by_degree = self._power * change / growth - counts * np.log(growth)
        return self.ln_offset + np.sum(by_degree, axis=-1) / 2

    def rms_error(self, spectra: Real) -> float:
        """Of `ln_likelihood`, which is exact."""
        return 0.0

    def centred(self, spectrum: Real) -> Self:
        """Itself, since it is exact about any reference."""
        return self

    @cached_property
    def _power(self) -> Real:
        return modes.sum_by_degree(self.filtered**2)


class DenseLikelihood(_Whitened):
    """With any mask and noise. `precision` is a matrix [mode, mode]."""

    @property
    def seen_modes(self) -> float:
        """The trace of P, which is the mean of y·y."""
        return float(self.precision.trace())

    def ln_likelihood(self, spectra: Real) -> Real:
        """Of each spectrum with no template, less that of the observation's spectrum."""
        ratios = self._ratios(spectra)
        pull = (ratios - 1)[:, self._degrees] * self.filtered
        # Woodbury's identity gives ΔS (1 + P ΔS)⁻¹ = ΔS − ΔS P′ ΔS.
        gain = np.einsum("nm,m", pull, self.filtered) - self._gram(pull[:, None], ratios)[:, 0, 0]
        return self.ln_offset + (gain - self._ln_determinant(ratios)) / 2

    def rms_error(self, spectra: Real) -> float:
        """Of `ln_likelihood` at these spectra, against a factorisation for each."""
        exact = [self.centred(spectrum).ln_offset for spectrum in spectra]
        return float(np.sqrt(np.mean((self.ln_likelihood(spectra) - exact) ** 2)))

    def matched_filter(self, templates: Real, spectra: Real | None) -> MatchedFilter:
        """For whitened templates [row, template, mode], at each row's spectrum or the reference."""
        q = np.einsum("nkm,m->nk", templates, self.filtered)
        if spectra is None:
            return MatchedFilter(q, np.einsum("nim,njm->nij", templates, self._times_p(templates)))
        ratios = self._ratios(spectra)
        pull = (ratios - 1)[:, None, self._degrees] * self.filtered
        gram = self._gram(np.concatenate([templates, pull], axis=1), ratios)
        return MatchedFilter(q - gram[:, :-1, -1], gram[:, :-1, :-1])

    def centred(self, spectrum: Real) -> Self:
        """The same likelihood about another reference, at which it is then exact."""
        ratios = self._ratios(spectrum)
        change = (ratios - 1)[self._degrees]
        factors = scipy.linalg.lu_factor(np.eye(change.size) + self.precision * change)
        filtered = scipy.linalg.lu_solve(factors, self.filtered)
        precision = scipy.linalg.lu_solve(factors, self.precision)

        ln_determinant = np.log(np.abs(factors[0].diagonal())).sum()
        gain = np.sum(self.filtered * change * filtered) - ln_determinant
        root = np.sqrt(ratios)[self._degrees]
        return replace(
            self,
            spectrum=self.spectrum * ratios,
            filtered=root * filtered,
            precision=np.ascontiguousarray(root[:, None] * (precision + precision.T) / 2 * root),
            ln_offset=float(self.ln_offset + gain / 2),
        )

    @cached_property
    def _degrees(self) -> Indices:
        return modes.degrees(self.lmax)

    @cached_property
    def _eigenmodes(self) -> tuple[Real, Real]:
        """P's eigenvalues, and the fraction of each eigenvector at each ℓ."""
        values, vectors = scipy.linalg.eigh(self.precision, driver="evd")
        return np.clip(values, 0, 1), modes.sum_by_degree(vectors.T**2)

    @cached_property
    def _hessian(self) -> Real:
        """Of ln det C, in ln C_ℓ."""
        squares = modes.sum_by_degree(modes.sum_by_degree(self.precision**2), axis=0)
        return np.diag(modes.sum_by_degree(self.precision.diagonal())) - squares

    def _ln_determinant(self, ratios: Real) -> Real:
        """Exact for a change of amplitude, and to second order in the rest.

        Only modes that are half hidden add higher orders.
        """
        values, fractions = self._eigenmodes
        logs = np.log(ratios)
        weights = np.abs(self._hessian.diagonal()) + LEAST_WEIGHT
        level = np.average(logs, axis=1, weights=weights, keepdims=True)
        rest = logs - level

        growth = 1 + values * np.expm1(level)
        gradient = product(values * np.exp(level) / growth, fractions)
        slopes = gradient + product(rest, self._hessian) / 2
        return np.log(growth).sum(axis=1) + np.einsum("nl,nl->n", rest, slopes)

    def _times_p(self, vectors: Real) -> Real:
        rows = vectors.reshape(-1, vectors.shape[-1])
        return product(rows, self.precision).reshape(vectors.shape)

    def _gram(self, vectors: Real, ratios: Real) -> Real:
        """v·P′·v′ for each row's vectors and spectrum, where P′ = P (1 + ΔS P)⁻¹.

        It uses Richardson's iteration. The error is of second order in the residual, so near the
        reference one product is enough.
        """
        count, per_row, _ = vectors.shape
        gram = np.empty((count, per_row, per_row))
        rows = np.arange(count)
        change = (ratios - 1)[:, None, self._degrees]
        lowest = ratios.min(axis=1)
        steps = 2 / (lowest + ratios.max(axis=1))

        guess = vectors / (1 + change)
        for _ in range(MAX_ITERATIONS):
            images = self._times_p(guess)
            residual = vectors - guess - change * images
            gram[rows] = np.einsum("nim,njm->nij", images, vectors + residual)

            bound = np.einsum("nim,nim->ni", residual, residual) / lowest[rows, None]
            allowed = GRAM_ERROR + GRAM_RELATIVE_ERROR * np.einsum("nii->ni", gram[rows])
            rough = np.any(bound > allowed, axis=1)
            if not rough.any():
                return (gram + gram.swapaxes(1, 2)) / 2

            rows = rows[rough]
            vectors = vectors[rough]
            change = change[rough]
            guess = guess[rough] + steps[rows, None, None] * residual[rough]
        raise ConvergenceError(
            "a spectrum lies too far from sky.spectrum for the masked likelihood"
        )


LowL = DiagonalLikelihood | DenseLikelihood
