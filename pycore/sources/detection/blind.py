"""One model's blind search. Strong sources are measured first and subtracted, so that each counts once."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pycore.sky.geometry import from_galactic, separation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.detection.features import (
    SAME_FEATURE_CORRELATION,
    Detector,
    Feature,
    room_deg,
    strong_and_apart,
)
from pycore.sources.detection.subtraction import allow_for_spread, mean_map
from pycore.sources.evidence.candidate import FilteredSky
from pycore.sources.model.limits import Limits, SearchRegion
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, Dropped, Reason


class BlindSearch:
    """Call `next_strong` and `subtract` in turn until nothing is strong, then `remaining` and `finish`."""

    def __init__(
        self,
        sky: Resolutions,
        detector: Detector,
        fine: FilteredSky,
        coarse: FilteredSky,
        *,
        confirm: Callable[[Limits, float], bool],
    ) -> None:
        self.model, self.residual = detector.filters.model, fine
        self._sky, self._detector, self._coarse, self._confirm = sky, detector, coarse, confirm
        self._subtracted: list[Candidate] = []
        self._detect()

    def next_strong(self) -> list[SearchRegion]:
        return [self._proposals[feature] for feature in strong_and_apart(list(self._proposals))]

    def subtract(self, measured: Sequence[Candidate]) -> None:
        sources: list[Candidate] = []
        for candidate in _best_first(self._given_subtracted(measured)):
            if not any(
                self._alike(source, candidate) for source in sources
            ):  # never subtract one source twice
                sources.append(candidate)
        self._subtracted += sources

        def less(sky: FilteredSky, inverse: InverseCovariance) -> FilteredSky:
            return sky.less(mean_map(sky.observation, self.model, sources), inverse)

        fine = less(self.residual, self._sky.inverse)
        self._coarse = (
            fine if self._coarse is self.residual else less(self._coarse, self._sky.coarse_inverse)
        )
        self.residual = fine
        self._detect()

    def remaining(self) -> list[SearchRegion]:
        confirmed = []
        for feature, region in self._proposals.items():
            if self._confirm(region.limits, feature.peak.significance):
                confirmed.append(region)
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
            twins = [
                i
                for i, better in enumerate(weak)
                if taken[i] > 0.5 or self._alike(better, candidate)
            ]
            share = 1 - _share_within(candidate, weak)
            if any(self._alike(source, candidate) for source in strong) or share == 0:
                self._drop(candidate, "duplicate")
                continue
            rest = replace(
                candidate, ln_evidence_ratio=candidate.ln_evidence_ratio + float(np.log(share))
            )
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
        return [
            allow_for_spread(self._sky, self.model, each, self._subtracted) for each in measured
        ]

    def _drop(self, found: Candidate, reason: Reason) -> None:
        self._dropped.append(
            Dropped(found.lon_deg, found.lat_deg, found.size_deg, found.significance, reason)
        )

    def _alike(self, first: Candidate, second: Candidate | Dropped) -> bool:
        """Whether two templates are so alike that they can only show one feature."""
        angle = separation(*(from_galactic(each.lon_deg, each.lat_deg) for each in (first, second)))
        filters = self._detector.filters
        one, other = (
            int(np.argmin(np.abs(np.log(filters.sizes_deg / each.size_deg))))
            for each in (first, second)
        )
        return bool(filters.correlation(one, other, angle) > SAME_FEATURE_CORRELATION)

    def _detect(self) -> None:
        self._proposals: dict[Feature, SearchRegion] = {}
        self._dropped: list[Dropped] = []
        features = self._detector.detect(self._coarse.alm)
        for feature, limits in features.items():
            if feature.peak.unmasked_share < self._detector.min_share:
                self._dropped.append(feature.dropped("masked"))
            elif any(
                self._alike(source, feature.dropped("duplicate")) for source in self._subtracted
            ):
                self._dropped.append(feature.dropped("duplicate"))
            elif limits is None:
                self._dropped.append(feature.dropped("outside the prior"))
            else:
                room = room_deg(feature, limits, list(features))
                self._proposals[feature] = SearchRegion(
                    replace(limits, radius_deg=min(limits.radius_deg, room)), room
                )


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
    error = (
        np.exp(first) * better.ln_evidence_ratio_error
        + np.exp(second) * rest.ln_evidence_ratio_error
    )
    return replace(
        better,
        ln_evidence_ratio=total,
        ln_evidence_ratio_error=float(error),
        ln_magnitude_ratio=curve,
        merged_limits=(*better.merged_limits, rest.limits),
    )
