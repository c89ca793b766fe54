"""The map's p-values under each explanation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pycore.anomalies.explanations.drawing import posterior_skies, skies_of
from pycore.anomalies.explanations.offers import Offers
from pycore.anomalies.explanations.results import Explained, Explanations, Kind
from pycore.anomalies.settings import AnomalySettings
from pycore.anomalies.skies import measure_skies
from pycore.anomalies.statistics import Statistics
from pycore.arrays import Floats, Real
from pycore.contract import Ensemble, Fit
from pycore.runtime import ranks
from pycore.runtime.identity import fingerprint
from pycore.significance.ranking import rank_map
from pycore.sky.observation import Observation

NOT_SIMULATIONS = "These skies are pycore's own, and lack whatever else your simulations hold."


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """The test with no explanation, of which each trial changes one part.

    Attributes
    ----------
    statistics : Statistics
        With the mean fields and weights that pycore's null skies have.
    values_of : callable
        From a screened sky to its values [statistic], with no points of scans.
    values : ndarray
        Those of the map, to compare with skies that pycore draws.
    null_values : ndarray
        [sky, statistic].
    noise_count : int
        The maps of noise that the null skies take in turn, or zero if each has its own.
    are_simulations : bool
        Whether the null skies are the user's.
    """

    statistics: Statistics
    values_of: Callable[[Observation], Real]
    values: Real
    null_values: Floats
    noise_count: int = 0
    are_simulations: bool = False


def explain(
    offers: Offers, baseline: Baseline, settings: AnomalySettings, seed: int
) -> Explanations:
    """Try each explanation. Every MPI rank calls it."""
    tried = {}
    for name, offer in offers.explanations.items():
        if isinstance(offer, Fit):
            values = baseline.values_of(offers.remainders[name])
            among = baseline.null_values
        else:
            count = posterior_skies(settings, len(baseline.null_values))
            values = baseline.values
            among = _drawn_values(offer, baseline, count, seed)
        # Ranking takes several times the values' memory, so only one rank does it.
        tried[name] = ranks.on_root(partial(_ranked, offer, baseline, values, among))
    return Explanations(tried, offers.absent)


def _drawn_values(ensemble: Ensemble, baseline: Baseline, count: int, seed: int) -> Floats:
    """[sky, statistic]. A resumed run may have another posterior, so the key names this one."""
    statistics = baseline.statistics
    return measure_skies(
        statistics.measures,
        skies_of(ensemble, statistics.null_skies(statistics.instrument), seed),
        count,
        scanned=0,
        key=f"drawn-{statistics.key}-{fingerprint(ensemble.depends_on)}",
        label=f"Skies from {ensemble.title}",
    ).statistics


def _ranked(offer: Fit | Ensemble, baseline: Baseline, values: Real, among: Floats) -> Explained:
    is_fit = isinstance(offer, Fit)
    kind: Kind = "subtracted" if is_fit else "drawn"
    note = offer.note
    if baseline.are_simulations and not is_fit:
        note += f" {NOT_SIMULATIONS}"

    statistics = [each for each in baseline.statistics.descriptions if each.scan is None]
    noise_count = baseline.noise_count if is_fit else 0
    # In the precision of the other skies, so that a tie counts as one.
    ranking = rank_map(statistics, np.asarray(values, among.dtype), among, noise_count)
    return Explained(
        title=offer.title,
        kind=kind,
        ln_bayes_factor=offer.ln_bayes_factor,
        ln_bayes_factor_error=offer.ln_bayes_factor_error,
        note=note,
        skies=len(among),
        values={each.name: float(value) for each, value in zip(statistics, values, strict=True)},
        p_values={name: each.p for name, each in ranking.statistics.items()},
        joint=ranking.joint,
    )
