"""The prior on each C_ℓ, and C_ℓ given the unmodulated field's power σ_ℓ = Σ_m |s_ℓm|².

σ_ℓ/2C_ℓ is a gamma variate under either prior. All arrays here run from ℓ = 2 to lmax.
"""

import numpy as np
from scipy.special import gammainc, gammaincc, gammainccinv, gammaincinv, logsumexp

from pycore.arrays import Real
from pycore.dipole.settings import DipoleSettings

TINY = np.finfo(float).tiny
# Multiples of the given spectrum that stand for zero and infinity.
WIDEST_FACTORS = (1e-12, 1e12)


class SpectrumPrior:
    """Its density in ln C_ℓ is C_ℓ^exponent, from `low` to `high` in µK². `fiducial` runs from ℓ = 0."""

    def __init__(self, fiducial: Real, settings: DipoleSettings) -> None:
        factors = np.clip(settings.spectrum_factors, *WIDEST_FACTORS)
        self.low, self.high = np.outer(factors, fiducial[2 : settings.lmax + 1])
        self.ln_range = float(np.log(factors[1] / factors[0]))
        self.exponent = {"log_uniform": 0, "uniform": 1}[settings.spectrum_prior]
        self.orders = np.arange(2, settings.lmax + 1) + 0.5 - self.exponent
        """Of the gamma variates."""

    def draw(self, power: Real, rng: np.random.Generator) -> Real:
        """C_ℓ from its posterior, given the power."""
        order, share = self.orders, rng.random(power.size)
        start, end = power / (2 * self.high), power / (2 * self.low)
        # Each tail keeps its digits only when counted from its own side.
        below = (1 - share) * gammainc(order, start) + share * gammainc(order, end)
        above = (1 - share) * gammaincc(order, start) + share * gammaincc(order, end)
        variate = np.where(start > order, gammainccinv(order, above), gammaincinv(order, below))
        # So far out that the tail underflows, it falls exponentially from the nearer bound.
        lost = np.minimum(below, above) < TINY
        edge = np.clip(order, start, end)[lost]
        variate[lost] = edge * np.exp(-np.log1p(-share[lost]) / (edge - order[lost]))
        return power / (2 * np.clip(variate, start, end))

    def peaks(self, powers: Real, spectra: Real) -> Real:
        """The peak of each marginal posterior, as the mean of the conditional densities (Blackwell–Rao).

        The density is in the variable that the prior is uniform in, so a whole sky peaks at its own power.
        """
        peaks = []
        thinned = powers[:: max(len(powers) // 1000, 1)]
        for order, low, high, power, draws in zip(
            self.orders, self.low, self.high, thinned.T, spectra.T, strict=True
        ):
            start, end = power / (2 * high), power / (2 * low)
            mass = np.maximum(
                gammainc(order, end) - gammainc(order, start),
                gammaincc(order, start) - gammaincc(order, end),
            )
            grid = np.geomspace(draws.min(), np.quantile(draws, 0.999), 400)[:, None]
            ln_density = (
                order * np.log(power / grid) - power / (2 * grid) - np.log(np.maximum(mass, TINY))
            )
            ln_density -= self.exponent * np.log(grid)
            peaks.append(grid[np.argmax(logsumexp(ln_density, axis=1)), 0])
        return np.array(peaks)
