"""C_ℓ given the unmodulated field's power σ_ℓ = Σ_m |s_ℓm|²: under a uniform prior, σ_ℓ/2C_ℓ is a gamma variate."""

import numpy as np
from scipy.special import gammainc, gammaincc, gammainccinv, gammaincinv, logsumexp

from pycore.arrays import Real

Bounds = tuple[Real, Real]
TINY = np.finfo(float).tiny


def prior_bounds(fiducial: Real, lmax: int, factors: tuple[float, float] | None) -> Bounds:
    """Like all arrays here, they run from ℓ = 2 to lmax."""
    low, high = factors or (0.0, np.inf)
    return np.maximum(low, 1e-12) * fiducial[2 : lmax + 1], high * fiducial[2 : lmax + 1]


def draw_spectrum(power: Real, bounds: Bounds, rng: np.random.Generator) -> Real:
    order, share = np.arange(2, power.size + 2) - 0.5, rng.random(power.size)
    start, end = power / (2 * bounds[1]), power / (2 * bounds[0])
    # Each tail keeps its digits only when counted from its own side.
    from_below = gammaincinv(order, (1 - share) * gammainc(order, start) + share * gammainc(order, end))
    from_above = gammainccinv(order, (1 - share) * gammaincc(order, start) + share * gammaincc(order, end))
    return power / (2 * np.clip(np.where(start > order, from_above, from_below), start, end))


def posterior_peaks(powers: Real, spectra: Real, bounds: Bounds) -> Real:
    """The peak of each marginal posterior, as the mean of the conditional densities (Blackwell–Rao)."""
    peaks = []
    for index, (power, draws) in enumerate(zip(powers[:: max(len(powers) // 1000, 1)].T, spectra.T, strict=True)):
        order, low, high = index + 1.5, bounds[0][index], bounds[1][index]
        start, end = power / (2 * high), power / (2 * low)
        mass = np.maximum(
            gammainc(order, end) - gammainc(order, start), gammaincc(order, start) - gammaincc(order, end)
        )
        grid = np.geomspace(draws.min(), np.quantile(draws, 0.999), 400)[:, None]
        ln_density = order * np.log(power / grid) - np.log(grid * np.maximum(mass, TINY)) - power / (2 * grid)
        peaks.append(grid[np.argmax(logsumexp(ln_density, axis=1)), 0])
    return np.array(peaks)
