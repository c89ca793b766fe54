"""All the statistics of a calibration, which the map and every null sky go through alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pycore.analyses import ANALYSES
from pycore.arrays import Complex, Real, read_only
from pycore.contract import Calibration, Description, InjectableStatistic, SkyView, Statistic
from pycore.errors import ConvergenceError, InputError
from pycore.runtime import checkpoint, ranks
from pycore.runtime.identity import fingerprint
from pycore.significance.ranking import require_distinct
from pycore.sky.cleaning import cleaned
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.instrument import Instrument, instrument_fields, once_per_instrument
from pycore.sky.null_skies import NullSkies, keep_values
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.view import MapView


def calibrated_parts(requests: Mapping[str, Any]) -> Iterator[tuple[str, Calibration[Any], Any]]:
    """The name, the part in calibration and the request of each analysis that has a statistic."""
    for name, request in requests.items():
        part = ANALYSES[name].calibration
        if part is not None and part.applies(request):
            yield name, part, request


def _require_own(name: str, part: Calibration[Any], statistics: Sequence[Statistic]) -> None:
    """These slips in an analysis would otherwise drop a part of the report, or stop a long run."""
    for statistic in statistics:
        if any(about.analysis != name for about in statistic.descriptions):
            raise ValueError(f"a statistic of {name} names another analysis")
        if isinstance(statistic, InjectableStatistic) and part.injection_limits is None:
            raise ValueError(f"{name} has an injectable statistic, and no injection_limits")


def _named_apart(about: Description) -> Description:
    """Names that begin with an analysis's are its own, but a user's statistic may have any."""
    if about.name.partition("_")[0] in ANALYSES.keys() - {about.analysis}:
        return replace(about, name=f"{about.analysis}_{about.name}")
    return about


@once_per_instrument
def _latest_null_values(instrument: Instrument) -> dict[str, Real]:
    """Empty, or those of one calibration, by the fingerprint of all that fixes them."""
    return {}


class Battery:
    """The statistics of the analyses' requests, for a screened observation.

    Under MPI every rank makes one. Its `key` tells its pieces from those of other statistics.
    """

    def __init__(self, observation: Observation, requests: Mapping[str, Any], seed: int) -> None:
        self.observation = degrade(observation, FINEST_NSIDE)
        self._inputs = {"requests": requests, "seed": seed}
        self.statistics: list[Statistic] = []
        for name, part, request in calibrated_parts(requests):
            with checkpoint.within(name):
                statistics = part.statistics(observation, request, seed)
            _require_own(name, part, statistics)
            self.statistics += statistics
        if not self.statistics:
            raise InputError("there is nothing to calibrate: this map allows no statistic")
        self.descriptions = [
            _named_apart(each) for statistic in self.statistics for each in statistic.descriptions
        ]
        require_distinct(self.descriptions)
        self.key = fingerprint({each.name: each.method for each in self.descriptions})
        self._null_key = f"null-{self.key}"

    def view(self, pixels: Real) -> MapView:
        """A map in µK as the statistics see it: masked, and less any fitted templates."""
        sky = cleaned(self.observation.with_data(pixels))
        return MapView(sky.workspace.instrument, sky.data)

    def measure(self, pixels: Real) -> Real:
        """A value for each description, on a map in µK."""
        sky = self.view(pixels)
        values = [each.measure_block([each.of_the_map(sky)]) for each in self.statistics]
        return _side_by_side(values)[0]

    def reduce_map(self) -> list[Real]:
        """`reduce`, of the observation's own map."""
        sky = self.view(self.observation.data)
        return [np.asarray(each.reduce_block([each.of_the_map(sky)])) for each in self.statistics]

    def reduce(self, skies: Sequence[SkyView]) -> list[Real]:
        """For each statistic, what `values_among` needs of these skies, as [sky, number]."""
        return [np.asarray(statistic.reduce_block(skies)) for statistic in self.statistics]

    def values_among(self, reduced: Sequence[Real], mean_of_others: Callable[[Real], Real]) -> Real:
        """[sky, description], with any mean field taken from the skies themselves."""
        pairs = zip(self.statistics, reduced, strict=True)
        return _side_by_side([each.values_among(own, mean_of_others) for each, own in pairs])

    def null_values(self, skies: int, seed: int) -> Real:
        """[sky, description]. A longer list of skies starts with the shorter one."""
        instruments = [statistic.fixed_by for statistic in self.statistics]
        fixed_by = [instrument_fields(each) for each in instruments if each is not None]
        if len(fixed_by) < len(instruments):
            return self._drawn_values(skies, seed)

        key = fingerprint({**self._inputs, "fixed by": fixed_by, "seed of the skies": seed})
        latest = _latest_null_values(self.observation.workspace.instrument)
        # A rank that has worked alone may hold values that the others lack.
        if min(ranks.from_each(len(latest.get(key, ())))) < skies:
            latest.clear()
            latest[key] = read_only(self._drawn_values(skies, seed))
        else:  # another run drew them, and this one must be able to resume without it
            keep_values(latest[key][:skies].tolist(), key=self._null_key)
        return latest[key][:skies]

    def _drawn_values(self, skies: int, seed: int) -> Real:
        library = NullSkies(self.observation.workspace.instrument, seed, "calibration")
        values = library.each_block(
            lambda block: self._measure(self._as_the_map(block)).tolist(),
            skies,
            key=self._null_key,
            label="Calibration: batches of null skies",
        )
        return np.array(values)

    def _as_the_map(self, skies: Sequence[SkyView]) -> Sequence[SkyView]:
        if not self.observation.template_names:
            return skies
        return [_CleanedView(sky, self.view) for sky in skies]

    def _measure(self, skies: Sequence[SkyView]) -> Real:
        """[sky, description]. Statistics that use the same C⁻¹ share a solve, through the views."""
        return _side_by_side([statistic.measure_block(skies) for statistic in self.statistics])


def _side_by_side(values_by_statistic: Sequence[Real]) -> Real:
    values = np.hstack(values_by_statistic)
    if not np.all(np.isfinite(values)):
        raise ConvergenceError("a statistic of the calibration is not finite")
    return values


class _CleanedView(SkyView):
    """A null sky holds no template, but the fit takes some of the CMB, as it does from the map."""

    def __init__(self, sky: SkyView, clean: Callable[[Real], SkyView]) -> None:
        super().__init__(sky.instrument)
        self._sky = sky
        self._clean = clean

    @cached_property
    def pixels(self) -> Real:
        return self._clean(self._sky.pixels).pixels

    def filtered(self, inverse: InverseCovariance) -> Complex:
        return self._sky.filtered(inverse)
