"""One model's blind search. Strong sources are measured first and subtracted, so that each counts once."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pycore.arrays import Real
from pycore.sky.geometry import from_galactic, separation
from pycore.sky.inverse_covariance import InverseCovariance
from pycore.sources import detection
from pycore.sources.detection import Feature
from pycore.sources.evidence import FilteredSky
from pycore.sources.filters import FilterBank
from pycore.sources.limits import Limits, Proposal
from pycore.sources.results import Candidate, Dropped, Reason
from pycore.sources.subtraction import allow_for_spread, mean_map
from pycore.sources.whole_sky import WholeSky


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

    def next_strong(self) -> list[Proposal]:
        return [self._proposals[feature] for feature in detection.strong_and_apart(list(self._proposals))]

    def subtract(self, measured: Sequence[Candidate]) -> None:
        sources: list[Candidate] = []
        for candidate in _best_first(self._given_subtracted(measured)):
            if not any(self._alike(source, candidate) for source in sources):  # never subtract one source twice
                sources.append(candidate)
        self._subtracted += sources

        def less(sky: FilteredSky, inverse: InverseCovariance) -> FilteredSky:
            return sky.less(mean_map(sky.observation, self.model, sources), inverse)

        fine = less(self.residual, self._sky.inverse)
        self._coarse = fine if self._coarse is self.residual else less(self._coarse, self._sky.coarse_inverse)
        self.residual = fine
        self._detect()

    def remaining(self) -> list[Proposal]:
        confirmed = []
        for feature, proposal in self._proposals.items():
            if self._confirm(proposal.limits, feature.peak.significance):
                confirmed.append(proposal)
            else:
                self._dropped.append(feature.dropped("unconfirmed"))
        return confirmed

    def finish(self, measured: Sequence[Candidate]) -> tuple[list[Candidate], list[Dropped]]:
        """The candidates that count, best first, and the rest."""
        strong: list[Candidate] = []
        for candidate in self._subtracted:
            if any(self._alike(source, candidate) for source in strong):
                self._drop(candidate, "duplicate")
            else:
                strong.append(candidate)

        weak: list[Candidate] = []
        for candidate in _best_first(self._given_subtracted(measured)):
            # The overlap of two candidates' limits counts for the better one alone.
            taken = [_share_within(candidate, [better]) for better in weak]
            twins = [i for i, better in enumerate(weak) if taken[i] > 0.5 or self._alike(better, candidate)]
            share = 1 - _share_within(candidate, weak)
            if any(self._alike(source, candidate) for source in strong) or share == 0:
                self._drop(candidate, "duplicate")
                continue
            rest = replace(candidate, ln_evidence_ratio=candidate.ln_evidence_ratio + float(np.log(share)))
            if twins:
                weak[twins[0]] = _merged(weak[twins[0]], rest)
            else:
                weak.append(rest)

        for candidate in list(strong):
            if not self._confirm(candidate.limits, candidate.significance):
                strong.remove(candidate)
                self._drop(candidate, "unconfirmed")
        return _best_first([*strong, *weak]), self._dropped

    def _given_subtracted(self, measured: Sequence[Candidate]) -> list[Candidate]:
        return [allow_for_spread(self._sky, self.model, each, self._subtracted) for each in measured]

    def _drop(self, found: Candidate, reason: Reason) -> None:
        self._dropped.append(Dropped(found.lon_deg, found.lat_deg, found.size_deg, found.significance, reason))

    def _alike(self, first: Candidate, second: Candidate | Dropped) -> bool:
        """Whether two templates are so alike that they can only show one feature."""
        angle = separation(*(from_galactic(each.lon_deg, each.lat_deg) for each in (first, second)))
        one, other = (int(np.argmin(np.abs(np.log(self._bank.sizes_deg / each.size_deg)))) for each in (first, second))
        return self._bank.correlation(one, other, float(angle)) > detection.SAME_FEATURE_CORRELATION

    def _detect(self) -> None:
        significance = self._bank.significance(self._coarse.alm)
        self._proposals: dict[Feature, Proposal] = {}
        self._dropped: list[Dropped] = []
        features = detection.find_features(self._bank, significance, self.thresholds, self._min_share)
        for feature in features:
            if feature.peak.unmasked_share < self._min_share:
                self._dropped.append(feature.dropped("masked"))
            elif any(self._alike(source, feature.dropped("duplicate")) for source in self._subtracted):
                self._dropped.append(feature.dropped("duplicate"))
            elif (limits := detection.first_limits(feature, significance, self.thresholds)) is None:
                self._dropped.append(feature.dropped("outside the prior"))
            else:
                room = detection.room_deg(feature, limits, features)
                self._proposals[feature] = Proposal(replace(limits, radius_deg=min(limits.radius_deg, room)), room)


def _best_first(candidates: Sequence[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: -each.ln_evidence_ratio)


def _share_within(candidate: Candidate, others: Sequence[Candidate]) -> float:
    """The share of a candidate's posterior that lies within the others' limits."""
    inside = np.zeros(candidate.draws.sizes_deg.size, bool)
    for other in others:
        for limits in other.limits, *other.merged_limits:
            inside |= limits.contains(candidate.draws.directions, candidate.draws.sizes_deg)
    return float(inside.mean())


def _merged(better: Candidate, rest: Candidate) -> Candidate:
    total = float(np.logaddexp(better.ln_evidence_ratio, rest.ln_evidence_ratio))
    first, second = better.ln_evidence_ratio - total, rest.ln_evidence_ratio - total
    curve = None
    if better.ln_magnitude_ratio is not None and rest.ln_magnitude_ratio is not None:
        curve = np.logaddexp(first + better.ln_magnitude_ratio, second + rest.ln_magnitude_ratio)
    error = np.exp(first) * better.ln_evidence_ratio_error + np.exp(second) * rest.ln_evidence_ratio_error
    return replace(
        better,
        ln_evidence_ratio=total,
        ln_evidence_ratio_error=float(error),
        ln_magnitude_ratio=curve,
        merged_limits=(*better.merged_limits, rest.limits),
    )
