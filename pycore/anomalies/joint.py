"""From the values on the map and on the null skies, to each p-value and the joint ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pycore.anomalies.results import BAND_LEVELS, MOST_KEPT_SKIES, Anomaly, AnomalyScan, BeatenInAll
from pycore.anomalies.settings import JONES_SET
from pycore.arrays import Floats, Real
from pycore.contract import Description
from pycore.significance.p_values import binomial_interval, ranks_from_top
from pycore.significance.ranking import rank_map
from pycore.significance.results import PValue, ScanResult


class Columns(NamedTuple):
    """Some statistics, or some points of scans.

    Attributes
    ----------
    descriptions : sequence of Description
        One for each column.
    values : ndarray
        On the map.
    null_values : ndarray
        [sky, column].
    """

    descriptions: Sequence[Description]
    values: Real
    null_values: Floats

    @property
    def rounded_values(self) -> Floats:
        """In the null skies' precision, so that a tie counts as one."""
        return self.values.astype(self.null_values.dtype)

    def only(self, names: Sequence[str]) -> "Columns":
        """Those of these names."""
        known = [about.name for about in self.descriptions]
        places = [known.index(name) for name in names]
        descriptions = [self.descriptions[place] for place in places]
        return Columns(descriptions, self.values[places], self.null_values[:, places])


def scan_name(statistic: str) -> str:
    """That of the statistic's scan."""
    return f"{statistic}_scan"


def rank_statistics(statistics: Columns, noise_count: int) -> tuple[dict[str, Anomaly], PValue]:
    """Each at its fixed cut, with no direction or scan yet; and their joint p-value."""
    ranking = rank_map(
        statistics.descriptions, statistics.rounded_values, statistics.null_values, noise_count
    )
    anomalies = {}
    for (name, ranked), value in zip(ranking.statistics.items(), statistics.values, strict=True):
        anomalies[name] = Anomaly(
            description=ranked.description,
            value=float(value),
            p=ranked.p,
            null_values=ranked.null_values[:MOST_KEPT_SKIES].copy(),
            null_band=np.quantile(ranked.null_values, BAND_LEVELS),
        )
    return anomalies, ranking.joint


def rank_scans(
    statistics: Columns, points: Columns, directions: Mapping[str, Real], noise_count: int
) -> tuple[dict[str, AnomalyScan], PValue | None]:
    """Each scan by its name, and the joint p-value with each in place of its fixed cut.

    The points have the first of the statistics' skies. `directions` are those of any scan over
    directions, by its name.
    """
    if not points.descriptions:
        return {}, None
    scanned = {about.scan.name for about in points.descriptions if about.scan}
    names = [about.name for about in statistics.descriptions]
    first = statistics._replace(null_values=statistics.null_values[: len(points.null_values)])
    others = first.only([name for name in names if scan_name(name) not in scanned])
    ranking = rank_map(
        [*others.descriptions, *points.descriptions],
        np.r_[others.rounded_values, points.rounded_values],
        np.hstack([others.null_values, points.null_values]),
        noise_count,
    )
    scans = {name: _compact(scan, directions.get(name)) for name, scan in ranking.scans.items()}
    return scans, ranking.joint


def _compact(scan: ScanResult, directions: Real | None) -> AnomalyScan:
    return AnomalyScan(
        description=scan.description,
        cuts=scan.cuts,
        values=scan.values.astype(float),
        null_bands=np.quantile(scan.null_values, BAND_LEVELS, axis=0),
        local=scan.local,
        p=scan.p,
        directions=directions,
    )


def rank_correlations(null_values: Floats) -> Real:
    """Spearman's, from [sky, statistic]. One that never varies is correlated with no other."""
    columns = null_values[:MOST_KEPT_SKIES].T
    # Ranked from both ends, so that tied values get their mean rank.
    centred = np.array([ranks_from_top(-each) - ranks_from_top(each) for each in columns], float)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    units = centred / np.maximum(lengths, 1.0)
    correlations = np.clip(units @ units.T, -1.0, 1.0)
    np.fill_diagonal(correlations, 1.0)
    return correlations


def count_beating(statistics: Columns, chosen: Sequence[str] | None) -> BeatenInAll | None:
    """The skies that beat the map in all those of the `chosen` statistics that were measured."""
    measured = {about.name for about in statistics.descriptions}
    wanted = dict.fromkeys(JONES_SET if chosen is None else chosen)
    names = tuple(name for name in wanted if name in measured)
    if len(names) < 2:
        return None

    columns = statistics.only(names)
    signs = np.array([about.sign for about in columns.descriptions], np.float32)
    beats = signs * columns.null_values >= signs * columns.rounded_values
    count = int(np.count_nonzero(beats.all(axis=1)))
    skies = len(beats)
    return BeatenInAll(names, count, count / skies, binomial_interval(count, skies))
