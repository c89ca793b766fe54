"""From described values on the map and on null skies, to each test's p-value and the joint one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.contract import Description
from pycore.significance.p_values import joint_p_value, p_value, scanned
from pycore.significance.results import PValue, ScanResult, StatisticResult


class Ranking(NamedTuple):
    """The tests by name, and their joint p-value, in which a scan counts once."""

    statistics: dict[str, StatisticResult]
    scans: dict[str, ScanResult]
    joint: PValue


def rank_map(
    descriptions: Sequence[Description], values: Real, null_values: Real, noise_count: int = 0
) -> Ranking:
    """From the map's values [description] and the null skies' [sky, description].

    The skies take `noise_count` maps of noise in turn, or with zero each has its own.
    """
    statistics = {}
    scores = []  # for each test: the map's, and then each null sky's
    for about, value, nulls in zip(descriptions, values, null_values.T, strict=True):
        if about.scan is None:
            p = p_value(about.sign * value, about.sign * nulls, noise_count)
            statistics[about.name] = StatisticResult(about, float(value), nulls, p)
            scores.append(about.sign * np.r_[value, nulls])

    scans = {}
    for name, columns_by_cut in _scan_columns(descriptions).items():
        cuts = sorted(columns_by_cut)
        columns = [columns_by_cut[cut] for cut in cuts]
        points = [descriptions[column] for column in columns]
        signs = np.array([about.sign for about in points])
        is_standardised = all(about.scan and about.scan.is_standardised for about in points)
        nulls = null_values[:, columns]
        found = scanned(
            signs * values[columns], signs * nulls, noise_count, is_standardised=is_standardised
        )
        scans[name] = ScanResult(
            description=points[found.best],
            cuts=np.array(cuts),
            values=values[columns],
            null_values=nulls,
            local=found.local,
            null_least_p_values=found.least_p_values[1:],
            p=found.p,
        )
        scores.append(found.scores)

    pool = np.transpose(scores)
    return Ranking(statistics, scans, joint_p_value(pool[0], pool[1:], noise_count))


def require_distinct(descriptions: Sequence[Description]) -> None:
    """Raise ValueError for a slip in an analysis that would hide one test behind another."""
    scans = _scan_columns(descriptions)
    names = [about.name for about in descriptions if about.scan is None] + list(scans)
    if len(set(names)) < len(names):
        raise ValueError(f"two statistics share a name: {', '.join(names)}")
    if sum(map(len, scans.values())) < sum(about.scan is not None for about in descriptions):
        raise ValueError(f"a scan has two points at one cut: {', '.join(scans)}")


def _scan_columns(descriptions: Sequence[Description]) -> dict[str, dict[float, int]]:
    """By the scan's name, and then by the cut's value."""
    scans: dict[str, dict[float, int]] = {}
    for column, about in enumerate(descriptions):
        if about.scan is not None:
            scans.setdefault(about.scan.name, {})[about.scan.value] = column
    return scans
