"""Whether chains have converged."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from pycore.arrays import Real
from pycore.runtime.storage import stored

MAX_RHAT = 1.01
# Each C_ℓ's median is then good to an eighth of its posterior's width.
LEAST_SPECTRUM_ESS = 100
CHANCE_OF_HIGH_RHAT = 0.05


@stored
@dataclass(frozen=True)
class Convergence:
    """Rank-normalised split R-hat and bulk ESS (Vehtari et al. 2021), at the worst parameter."""

    rhat: float
    ess: float

    @classmethod
    def of(cls, draws: Real) -> "Convergence":
        """`draws` is indexed [chain, draw, parameter]."""
        from arviz_stats.base import array_stats  # slow to import, and other analyses do without it

        series = np.moveaxis(draws, -1, 0)
        with np.errstate(all="ignore"):
            rhat, ess = np.max(array_stats.rhat(series)), np.min(array_stats.ess(series))
        return cls(float(np.nan_to_num(rhat, nan=99, posinf=99)), float(np.nan_to_num(ess, nan=0)))


def spectrum_rhat_limit(chains: int, multipoles: int) -> float:
    """What the largest of so many R-hats seldom passes, if a typical one is at most MAX_RHAT.

    In chains that have mixed, R-hat − 1 scatters as χ² does, with a degree of freedom for each half-chain but one.
    """
    freedom = 2 * chains - 1
    return float(1 + (MAX_RHAT - 1) * chi2.isf(CHANCE_OF_HIGH_RHAT / multipoles, freedom) / freedom)


def spectrum_shortfalls(spectrum: Convergence, chains: int, multipoles: int) -> list[str]:
    """The ways in which the worst of the sampled C_ℓ has not converged."""
    shortfalls = []
    if spectrum.ess < LEAST_SPECTRUM_ESS:
        shortfalls.append(
            f"the effective sample size of C_l is {spectrum.ess:.0f}, under {LEAST_SPECTRUM_ESS}"
        )
    if spectrum.rhat > (limit := spectrum_rhat_limit(chains, multipoles)):
        shortfalls.append(f"R-hat of C_l is {spectrum.rhat:.3f}, over {limit:.3f}")
    return shortfalls
