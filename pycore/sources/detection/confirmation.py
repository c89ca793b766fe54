"""A second frequency's map must show each candidate too (Feeney et al. 2013, section IX)."""

from collections.abc import Sequence
from dataclasses import dataclass

import healpy
import numpy as np

from pycore.arrays import Real
from pycore.runtime import checkpoint
from pycore.sky.observation import Observation
from pycore.sources.detection.threshold_rule import ThresholdRule, threshold_rules
from pycore.sources.grid.evidence_grid import SearchGrids
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel
from pycore.sources.resolutions import Resolutions
from pycore.sources.settings import SearchSettings


@dataclass(frozen=True)
class SecondMap:
    """The second map through one model's filters, as q/√F [size, pixel]."""

    rule: ThresholdRule
    significance: Real

    def confirms(self, limits: Limits, significance: float) -> bool:
        """Whether it passes a threshold with this significance's sign, anywhere in the limits."""
        bank = self.rule.filters
        centre = limits.centre(bank.instrument.frame)
        radius = np.radians(limits.radius_deg)
        pixels = healpy.query_disc(bank.nside, centre, radius, inclusive=True)

        # The filters that bracket the sizes.
        first = max(np.searchsorted(bank.sizes_deg, limits.size_min_deg, "right") - 1, 0)
        last = np.searchsorted(bank.sizes_deg, limits.size_max_deg)
        sizes = slice(first, last + 1)

        heights = np.sign(significance) * self.significance[sizes, pixels]
        return bool(np.any(heights > self.rule.thresholds[sizes, None]))


def filter_second_map(
    observation: Observation, models: Sequence[SourceModel], settings: SearchSettings, seed: int
) -> dict[str, SecondMap]:
    """By each model's name. Every MPI rank calls it."""
    sky = Resolutions(observation)
    filtered = sky.coarse_inverse.filter(sky.coarse.data)
    with checkpoint.within("second-map"):
        grids = SearchGrids(sky.coarse_inverse, models, settings.variance_skies, seed)
        rules = threshold_rules(grids, settings)
    return {
        rule.filters.model.name: SecondMap(rule, rule.filters.significance(filtered))
        for rule in rules
    }
