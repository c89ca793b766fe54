"""p-values from ranks. The data count as one more sky, so on a null sky each is exactly uniform on its steps."""

import numpy as np
from scipy.special import betaincinv
from scipy.stats import rankdata

from pycore.arrays import Real
from pycore.calibration.results import PValue


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's, at 95%."""
    low = betaincinv(count, total - count + 1, 0.025) if count else 0.0
    high = betaincinv(count + 1, total - count, 0.975) if count < total else 1.0
    return float(low), float(high)


def p_value(value: float, null_values: Real) -> PValue:
    count = int(np.sum(null_values >= value))
    return PValue(
        (count + 1) / (null_values.size + 1), share_interval(count, null_values.size), count
    )


def joint_p_value(values: Real, null_values: Real) -> PValue:
    """How often a null sky's smallest p-value is as small as the data's. `null_values` is [sky, statistic].

    The skies that top different statistics tie, and are ordered by how far they stand out.
    """
    pool, skies = np.vstack([values, null_values]), len(null_values)
    places = rankdata(-pool, method="max", axis=0)
    best = places.min(axis=1)
    middle, high = np.quantile(pool, [0.5, 0.9], axis=0)
    excess = (pool - middle) / np.maximum(high - middle, np.finfo(float).eps)
    excess = np.where(places == best[:, None], excess, -np.inf).max(axis=1)
    count = int(np.sum((best[1:] < best[0]) | ((best[1:] == best[0]) & (excess[1:] >= excess[0]))))

    # The data's smallest p-value rests on few skies, so its own interval is carried through too.
    lowest, highest = np.multiply(share_interval(int(best[0]) - 1, skies), skies + 1)
    low, high = share_interval(count, skies)
    interval = (
        min(low, float(np.mean(best[1:] <= lowest))),
        max(high, float(np.mean(best[1:] <= highest))),
    )
    return PValue((count + 1) / (skies + 1), interval, count)


def detection_threshold(null_values: Real, false_alarm: float) -> float:
    """A value above it has a p-value of at most `false_alarm`."""
    return float(np.sort(null_values)[-allowed_exceeding(null_values.size, false_alarm) - 1])


def allowed_exceeding(skies: int, false_alarm: float) -> int:
    """Negative if so few skies cannot give so small a p-value."""
    return int(np.floor(false_alarm * (skies + 1) + 1e-9)) - 1
