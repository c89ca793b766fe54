"""One model's blind search. Strong sources are measured first and subtracted, so that each counts once."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pycore.arrays import Real
from pycore.sky.geometry import from_galactic, separation, to_galactic
from pycore.sources import detection
from pycore.sources.detection import Feature
from pycore.sources.evidence import FilteredSky
from pycore.sources.filters import FilterBank
from pycore.sources.limits import Limits
from pycore.sources.results import Candidate, Dropped
from pycore.sources.templates import Source, source_map
from pycore.sources.whole_sky import WholeSky

STRONG = 5.0


class BlindSearch:
    """Call `next_strong` and `subtract` in turn until nothing is strong, then `remaining` and `finish`."""

    def __init__(
        self,
        sky: WholeSky,
        bank: FilterBank,
        thresholds: Real,
        fine: FilteredSky,
        coarse: FilteredSky,
        *,
        min_share: float,
        confirm: Callable[[Limits, float], bool],
    ) -> None:
        self.model, self.residual, self.thresholds = bank.model, fine, thresholds
        self._sky, self._bank, self._coarse = sky, bank, coarse
        self._min_share, self._confirm = min_share, confirm
        self._subtracted: list[Candidate] = []
        self._detect()

    def next_strong(self) -> list[Limits]:
        return [self._limits[feature] for feature in detection.strong_and_apart(list(self._limits), STRONG)]

    def subtract(self, candidates: Sequence[Candidate]) -> None:
        self._subtracted += candidates
        fits = [Source(self.model, c.lon_deg, c.lat_deg, c.size_deg, *c.free_amplitudes) for c in candidates]
        same = self._coarse is self.residual
        self.residual = self.residual.less(source_map(self.residual.observation, fits), self._sky.inverse)
        if same:
            self._coarse = self.residual
        else:
            self._coarse = self._coarse.less(source_map(self._coarse.observation, fits), self._sky.coarse_inverse)
        self._detect()

    def remaining(self) -> list[Limits]:
        confirmed = []
        for feature, limits in self._limits.items():
            if self._confirm(limits, feature.peak.significance):
                confirmed.append(limits)
            else:
                self._dropped.append(feature.dropped("unconfirmed"))
        return confirmed

    def finish(self, weak: Sequence[Candidate]) -> tuple[list[Candidate], list[Dropped]]:
        """Best first. Where limits overlap, the overlap counts for the better candidate alone."""
        kept: list[Candidate] = []
        for candidate in sorted([*self._subtracted, *weak], key=lambda each: -each.ln_evidence_ratio):
            taken = np.zeros(len(candidate.draws), bool)
            for better in kept:
                if self._competes(better, candidate):
                    taken |= better.limits.contains(candidate.draws[:, :3], candidate.draws[:, 3])
            place = candidate.lon_deg, candidate.lat_deg, candidate.size_deg, candidate.significance
            if taken.mean() > 0.5:
                self._dropped.append(Dropped(*place, "duplicate"))
            elif candidate in self._subtracted and not self._confirm(candidate.limits, candidate.significance):
                self._dropped.append(Dropped(*place, "unconfirmed"))
            else:
                kept.append(replace(candidate, ln_evidence_ratio=candidate.ln_evidence_ratio + np.log1p(-taken.mean())))
        return sorted(kept, key=lambda each: -each.ln_evidence_ratio), self._dropped

    def _competes(self, first: Candidate, second: Candidate) -> bool:
        """A subtracted source's limits are wide, but hold no evidence for what was found after it had gone."""
        return first not in self._subtracted or self._is_remnant(first, second.lon_deg, second.lat_deg, second.size_deg)

    def _is_remnant(self, source: Candidate, lon_deg: float, lat_deg: float, size_deg: float) -> bool:
        """Whether a template is so like a subtracted source that it can only be that source's misfit."""
        angle = separation(from_galactic(source.lon_deg, source.lat_deg), from_galactic(lon_deg, lat_deg))
        filters = (np.argmin(np.abs(np.log(self._bank.sizes_deg / size))) for size in (source.size_deg, size_deg))
        return self._bank.correlation(*map(int, filters), float(angle)) > detection.SAME_FEATURE_CORRELATION

    def _detect(self) -> None:
        significance = self._bank.significance(self._coarse.alm)
        self._limits: dict[Feature, Limits] = {}
        self._dropped: list[Dropped] = []
        for feature in detection.find_features(self._bank, significance, self.thresholds, self._min_share):
            position = to_galactic(feature.peak.direction, self._bank.observation.frame)
            if feature.peak.unmasked_share < self._min_share:
                self._dropped.append(feature.dropped("masked"))
            elif any(self._is_remnant(source, *position, feature.size_deg) for source in self._subtracted):
                self._dropped.append(feature.dropped("duplicate"))
            elif (limits := detection.first_limits(feature, significance, self.thresholds)) is None:
                self._dropped.append(feature.dropped("outside the prior"))
            else:
                self._limits[feature] = limits
