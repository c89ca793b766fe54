"""Likelihoods of the spectrum above the pattern's multipoles."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from pycore.arrays import Real, product
from pycore.errors import InputError, PycoreError
from pycore.runtime.streams import stream

SpectrumLikelihood = Callable[[Real], Real]
"""From rows of C_ℓ in µK², from ℓ = 0, to ln L."""

# A function is known by its values at a spectrum, and at copies whose ln C_ℓ is raised by each of
# these, times a fixed random number from 0 to 1 for each ℓ.
LIKENESS_CHANGES = (0.0, 0.02, -0.3, 0.3)


@dataclass(frozen=True)
class Bandpowers:
    """A Gaussian likelihood of bands of the spectrum.

    Attributes
    ----------
    windows : sparse array
        [band, ℓ]: the matrix that takes C_ℓ in µK², from ℓ = 0, to the bands.
    values : ndarray
        The measured bands.
    covariance : ndarray
        Their covariance matrix, or its diagonal.
    """

    windows: csr_array
    values: Real
    covariance: Real

    @property
    def lmax(self) -> int:
        """The highest multipole."""
        return self.windows.shape[1] - 1

    def above(self, lmax: int) -> SpectrumLikelihood:
        """A band that reaches down to `lmax` is left out whole, so no multipole counts twice."""
        kept = np.flatnonzero(abs(self.windows[:, : lmax + 1]).sum(axis=1) == 0)
        if not kept.size:
            raise InputError(f"the high-l likelihood has no band above l = {lmax}")
        windows = self.windows[kept]
        values = self.values[kept]

        def residuals(spectra: Real) -> Real:
            return (windows @ spectra.T).T - values

        if self.covariance.ndim == 1:
            weights = 1 / self.covariance[kept]
            return lambda spectra: -np.einsum("nb,b", residuals(spectra) ** 2, weights) / 2
        whitener = scipy.linalg.inv(scipy.linalg.cholesky(self.covariance[np.ix_(kept, kept)]))
        return lambda spectra: -np.sum(product(residuals(spectra), whitener) ** 2, axis=1) / 2


@dataclass(frozen=True)
class FunctionLikelihood:
    """Your own likelihood of the high multipoles.

    Attributes
    ----------
    function : callable
        ``function(cl, lmin)`` takes C_ℓ in µK², from ℓ = 0 to `lmax`. It returns ln L of the
        multipoles from `lmin` on, which may be −∞. It is called some 100,000 times for each model.
    lmax : int
        The highest multipole that it needs.
    """

    function: Callable[[Real, int], float]
    lmax: int

    def above(self, lmax: int) -> SpectrumLikelihood:
        """The likelihood of the multipoles that the map's own likelihood leaves out.

        Parameters
        ----------
        lmax : int
            The pattern's highest multipole.

        Returns
        -------
        callable
            From spectra [row, ℓ] to ln L of each. It raises InputError if the function fails.

        Raises
        ------
        InputError
            If no multipole is left.
        """
        if self.lmax <= lmax:
            raise InputError(f"the high-l likelihood has no multipole above l = {lmax}")
        return lambda spectra: np.array([self._checked(row, lmax + 1) for row in spectra])

    def _checked(self, spectrum: Real, lmin: int) -> float:
        try:
            value = float(self.function(spectrum.copy(), lmin))
        except PycoreError:
            raise
        except Exception as error:
            raise InputError(
                f"the high-l function raised {type(error).__name__}: {error}"
            ) from error
        if np.isnan(value) or value == np.inf:
            raise InputError(f"the high-l function returned {value}")
        return value


HighL = Bandpowers | FunctionLikelihood


def relative_likelihood(high_l: HighL, spectrum: Real, lmax: int) -> SpectrumLikelihood:
    """ln L of the multipoles above `lmax`, less that of the observation's spectrum."""
    if spectrum.size <= high_l.lmax:
        raise InputError(
            f"the high-l likelihood reaches l = {high_l.lmax}, "
            f"but the spectrum ends at {spectrum.size - 1}"
        )
    likelihood = high_l.above(lmax)
    offset = likelihood(spectrum[None, : high_l.lmax + 1])[0]
    if not np.isfinite(offset):
        raise InputError("the high-l likelihood of sky.spectrum is zero")
    return lambda spectra: likelihood(spectra) - offset


def function_likeness(high_l: HighL | None, spectrum: Real, lmax: int) -> Real:
    """Values of a user's function, which tell a checkpoint if its data have changed.

    Neither its code nor its variables would show a change in a file that it reads. It gets the same
    `lmin` as in the analysis, since it may keep what it works out on its first call. Where it
    fails, the value is NaN: the analysis may never go there.
    """
    if not isinstance(high_l, FunctionLikelihood) or not lmax < high_l.lmax < spectrum.size:
        return np.empty(0)
    likelihood = high_l.above(lmax)
    ripple = stream(0, "high-l likeness").random(high_l.lmax + 1)
    values = []
    for change in LIKENESS_CHANGES:
        changed = spectrum[: high_l.lmax + 1] * np.exp(change * ripple)
        try:
            values.append(likelihood(changed[None])[0])
        except PycoreError:
            values.append(np.nan)
    return np.array(values)
