"""Likelihoods of the spectrum above the pattern's multipoles."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from pycore.arrays import Real, product
from pycore.errors import InputError, PycoreError

SpectrumLikelihood = Callable[[Real], Real]
"""From rows of C_ℓ in µK², from ℓ = 0, to ln L."""


@dataclass(frozen=True)
class Bandpowers:
    """A Gaussian likelihood of `windows` @ C_ℓ. `covariance` is a matrix, or its diagonal."""

    windows: csr_array
    values: Real
    covariance: Real

    @property
    def lmax(self) -> int:
        return self.windows.shape[1] - 1

    def above(self, lmax: int) -> SpectrumLikelihood:
        """A band that reaches down to `lmax` is left out whole, so no multipole counts twice."""
        kept = np.flatnonzero(abs(self.windows[:, : lmax + 1]).sum(axis=1) == 0)
        if not kept.size:
            raise InputError(f"the high-l likelihood has no band above l = {lmax}")
        windows, values = self.windows[kept], self.values[kept]
        if self.covariance.ndim == 1:
            weights = 1 / self.covariance[kept]
            return lambda spectra: (
                -np.einsum("nb,b", ((windows @ spectra.T).T - values) ** 2, weights) / 2
            )
        whitener = scipy.linalg.inv(scipy.linalg.cholesky(self.covariance[np.ix_(kept, kept)]))
        return lambda spectra: (
            -np.sum(product((windows @ spectra.T).T - values, whitener) ** 2, axis=1) / 2
        )


@dataclass(frozen=True)
class FunctionLikelihood:
    """`function(cl, lmin)` takes C_ℓ in µK² from ℓ = 0 to `lmax`, and returns ln L of the multipoles from `lmin` on."""

    function: Callable[[Real, int], float]
    lmax: int

    def above(self, lmax: int) -> SpectrumLikelihood:
        if self.lmax <= lmax:
            raise InputError(f"the high-l likelihood has no multipole above l = {lmax}")

        def one(spectrum: Real) -> float:
            try:
                value = float(self.function(spectrum.copy(), lmax + 1))
            except PycoreError:
                raise
            except Exception as error:
                raise InputError(
                    f"the high-l function raised {type(error).__name__}: {error}"
                ) from error
            if np.isnan(value) or value == np.inf:
                raise InputError(f"the high-l function returned {value}")
            return value

        return lambda spectra: np.array([one(spectrum) for spectrum in spectra])


HighL = Bandpowers | FunctionLikelihood
