"""Whether chains have converged."""

from dataclasses import dataclass

import numpy as np

from pycore.arrays import Real
from pycore.runtime.storage import stored

# The limit that Vehtari et al. 2021 recommend.
MAX_RHAT = 1.01
# Stands for the R-hat of chains that have not moved, which is not finite.
STUCK_RHAT = 99


@stored
@dataclass(frozen=True)
class Convergence:
    """How well chains have mixed, at the worst of some parameters (Vehtari et al. 2021).

    Attributes
    ----------
    rhat : float
        The highest rank-normalised split R-hat. It tends to 1 as the chains come to agree.
    ess : float
        The lowest bulk effective sample size: the independent draws that the chains are worth.
    """

    rhat: float
    ess: float

    @classmethod
    def of(cls, draws: Real) -> "Convergence":
        """Measure it.

        Parameters
        ----------
        draws : ndarray
            Indexed [chain, draw, parameter].

        Returns
        -------
        Convergence
            Chains that have not moved get an R-hat of 99.
        """
        from arviz_stats.base import array_stats  # slow to import, and few analyses need it

        series = np.moveaxis(draws, -1, 0)
        with np.errstate(all="ignore"):
            rhat = np.max(array_stats.rhat(series))
            ess = np.min(array_stats.ess(series))
        return cls(
            rhat=float(np.nan_to_num(rhat, nan=STUCK_RHAT, posinf=STUCK_RHAT)),
            ess=float(np.nan_to_num(ess, nan=0)),
        )
