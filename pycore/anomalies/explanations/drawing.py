"""An ensemble's skies, from the provider of the null skies."""

from copy import copy

import numpy as np

from pycore.anomalies.settings import AnomalySettings
from pycore.anomalies.skies import BulkSkies
from pycore.arrays import Floats
from pycore.contract import Ensemble
from pycore.runtime.streams import stream
from pycore.sky import harmonics

# By default there is one for so many null skies.
NULL_SKIES_PER_POSTERIOR_SKY = 10
# Fewer could not show a p-value of 1%.
FEWEST_POSTERIOR_SKIES = 100
# Each needs its map, which most null skies may do without. These show a p-value of 0.1%.
MOST_POSTERIOR_SKIES = 5000


def posterior_skies(settings: AnomalySettings, null_skies: int) -> int:
    """How many skies are drawn from each ensemble, beside so many null skies."""
    if settings.posterior_skies is not None:
        return settings.posterior_skies
    fewest = min(null_skies, FEWEST_POSTERIOR_SKIES)
    share = null_skies // NULL_SKIES_PER_POSTERIOR_SKY
    return min(max(share, fewest), MOST_POSTERIOR_SKIES)


def skies_of(ensemble: Ensemble, null_skies: BulkSkies, seed: int) -> BulkSkies:
    """The null skies with their CMB redrawn. Their noise stays as it is."""
    # Correlated noise can take the skies' lmax past the end of the beam.
    last_seen = int(np.flatnonzero(np.abs(null_skies.transfer) > np.finfo(float).eps)[-1])
    lmax = min(ensemble.lmax, last_seen)
    redraw = ensemble.redraw(null_skies.instrument.frame, lmax)

    degrees = harmonics.degrees_and_orders(null_skies.lmax)[0]
    changed = np.flatnonzero(degrees <= lmax)
    transfer = null_skies.transfer[degrees[changed]]

    def change(cmb: Floats, numbers: range) -> None:
        for alm, number in zip(cmb, numbers, strict=True):
            rng = stream(seed, "ensemble", number)
            alm[changed] = transfer * redraw(alm[changed] / transfer, rng)

    skies = copy(null_skies)
    skies.change = change
    return skies
