"""An ensemble's skies, from the provider of the null skies."""

import numpy as np

from pycore.anomalies.settings import AnomalySettings
from pycore.anomalies.skies import BulkSkies
from pycore.arrays import Floats
from pycore.contract import Ensemble
from pycore.runtime.streams import stream
from pycore.sky import harmonics
from pycore.sky.floor import without_floor
from pycore.sky.instrument import Instrument

# By default there is one for so many null skies. Each costs up to twice as much as a null sky.
NULL_SKIES_PER_POSTERIOR_SKY = 10
# Fewer could not show a p-value of 1%.
FEWEST_POSTERIOR_SKIES = 100


def posterior_skies(settings: AnomalySettings, null_skies: int) -> int:
    """How many skies are drawn from each ensemble, beside so many null skies."""
    if settings.posterior_skies is not None:
        return settings.posterior_skies
    fewest = min(null_skies, FEWEST_POSTERIOR_SKIES)
    return max(null_skies // NULL_SKIES_PER_POSTERIOR_SKY, fewest)


def skies_of(ensemble: Ensemble, instrument: Instrument, seed: int) -> BulkSkies:
    """They differ from null skies in their CMB alone."""
    return BulkSkies(instrument, seed, "explaining skies", _Change(ensemble, instrument, seed))


class _Change:
    """Redraws a block's CMB, which comes and goes through the beam."""

    def __init__(self, ensemble: Ensemble, instrument: Instrument, seed: int) -> None:
        transfer = without_floor(instrument).transfer
        # Correlated noise can take the instrument's lmax past the end of its beam.
        last_seen = int(np.flatnonzero(np.abs(transfer) > np.finfo(float).eps)[-1])
        self._lmax = min(ensemble.lmax, last_seen)
        self._transfer = transfer[harmonics.degrees_and_orders(self._lmax)[0]]
        self._redraw = ensemble.redraw(instrument.frame, self._lmax)
        self._seed = seed

    def __call__(self, cmb: Floats, numbers: range) -> None:
        degrees = harmonics.degrees_and_orders(harmonics.band_limit(cmb[0]))[0]
        changed = np.flatnonzero(degrees <= self._lmax)
        for alm, number in zip(cmb, numbers, strict=True):
            rng = stream(self._seed, "explaining draws", number)
            alm[changed] = self._transfer * self._redraw(alm[changed] / self._transfer, rng)
