"""What the dipole analysis returns."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pycore.arrays import Real
from pycore.contract import Result
from pycore.dipole import constraints
from pycore.dipole.constraints import Estimate
from pycore.dipole.quadratic.estimator import QuadraticEstimate
from pycore.dipole.sampling.bridge import BayesFactors
from pycore.dipole.scan.results import Bands
from pycore.dipole.settings import DipoleSettings
from pycore.inference.convergence import Convergence
from pycore.runtime.storage import stored


@stored
@dataclass(frozen=True, repr=False)
class DipoleResult(Result):
    """The joint posterior of the modulation and the power spectrum.

    The modulation's vector v points to the stronger side of the sky, and its length A is the
    amplitude. Vectors are in Galactic x, y and z, and at the pivot. Spectra are in µK², and run
    from ℓ = 0 to lmax + 1.

    Attributes
    ----------
    settings : DipoleSettings
        Those of the analysis.
    nside : int
        The resolution at which the map was analysed.
    vector : ndarray
        The draws of v, indexed [chain, draw, axis].
    alpha : ndarray
        The draws of the index α, indexed [chain, draw]. They are 0 unless the model is a power law.
    spectrum : ndarray
        The draws of the unmodulated C_ℓ, indexed [chain, draw, ℓ].
    spectrum_peaks : ndarray or None
        The peak of each C_ℓ's marginal posterior. None if the spectrum is fixed.
    fiducial_spectrum : ndarray
        The observation's spectrum, at which any C_ℓ that is not sampled is held.
    masked_field : ndarray
        The CMB at ℓ ≤ 10 in µK, at four places in the most masked parts of the sky, indexed
        [chain, draw, place]. Chains mix worst there.
    acceptance : ndarray
        The probability with which each sweep's trajectories were accepted, indexed [chain, draw].
    convergence : Convergence
        Of v and α, or of the C_ℓ if the model is "none".
    masked_field_convergence : Convergence
        Of `masked_field`.
    bayes_factors : BayesFactors or None
        None if the model is "none" or the prior is "flat".
    rung_draws : int
        The further draws that were made at fixed v, for the Bayes factors.
    forecast_sd : float or None
        The Fisher forecast of the error on a component of v, for the full sky.
    quadratic : QuadraticEstimate or None
        A cross-check of v. Like `forecast_sd`, it is None if the model is "none".
    shortfalls : tuple of str
        The ways in which the chains did not converge. If there are any, do not use the numbers.
    motion_shift : ndarray or None
        What our own motion adds on average to v, unless the settings include that motion. None if
        the model is "none".
    bands : Bands or None
        The vector in bands of ℓ, if the settings have a scan.
    data_sha256 : str or None
        Of the analysed map. None in results of format 1.
    """

    remedy = "A higher max_draws lets the chains go on."

    settings: DipoleSettings
    nside: int
    vector: Real = field(repr=False)
    alpha: Real = field(repr=False)
    spectrum: Real = field(repr=False)
    spectrum_peaks: Real | None = field(repr=False)
    fiducial_spectrum: Real = field(repr=False)
    masked_field: Real = field(repr=False)
    acceptance: Real = field(repr=False)
    convergence: Convergence
    masked_field_convergence: Convergence
    bayes_factors: BayesFactors | None
    rung_draws: int
    forecast_sd: float | None
    quadratic: QuadraticEstimate | None = field(repr=False)
    shortfalls: tuple[str, ...]
    motion_shift: Real | None = None
    bands: Bands | None = None
    data_sha256: str | None = None

    @property
    def ln_bayes_factor(self) -> float | None:
        """ln B of a modulated sky over an isotropic one, with v uniform in its ball (Prior 1)."""
        return self.bayes_factors.ln_values[0] if self.bayes_factors else None

    @property
    def ln_bayes_factor_error(self) -> float | None:
        """Its Monte Carlo standard error."""
        return self.bayes_factors.errors[0] if self.bayes_factors else None

    @cached_property
    def amplitude_estimate(self) -> Estimate:
        """The amplitude A to quote, or a limit on it. It allows for noise, which lengthens v."""
        return constraints.amplitude(self)

    @cached_property
    def spectrum_convergence(self) -> Convergence | None:
        """That of the worst C_ℓ, or None if the spectrum is fixed."""
        if self.settings.spectrum == "fixed":
            return None
        return Convergence.of(self.spectrum[..., 2:-1])

    @property
    def motion_shift_sigmas(self) -> float | None:
        """`motion_shift` over the error of v, along the direction in which that is largest."""
        shift = self.motion_shift
        if shift is None or self.forecast_sd is None:
            return None
        covariance = np.cov(np.concatenate(self.vector).T)
        in_posterior = np.sqrt(shift @ np.linalg.lstsq(covariance, shift)[0])
        # A small ball narrows the posterior, but does not make the map tell any more.
        return float(min(in_posterior, np.linalg.norm(shift) / self.forecast_sd))

    @property
    def mean_vector(self) -> Real:
        """The posterior mean of v."""
        return self.vector.mean(axis=(0, 1))

    @property
    def amplitude(self) -> Real:
        """The length of each draw of v, indexed [chain, draw]. Noise biases its mean high."""
        return np.linalg.norm(self.vector, axis=-1)

    @property
    def null_sd(self) -> float:
        """The scatter of a component of the quadratic estimate between isotropic skies."""
        if self.quadratic is None:
            return np.nan
        return float(np.sqrt(np.mean(self.quadratic.null_vectors**2)))

    @property
    def shapes(self) -> Real:
        """f(ℓ), the amplitude at ℓ over that at the pivot, indexed [chain, draw, ℓ]."""
        return self.settings.shape(self.alpha)

    @property
    def amplitudes_by_multipole(self) -> Real:
        """A f(ℓ), indexed [chain, draw, ℓ]."""
        return self.amplitude[..., None] * self.shapes
