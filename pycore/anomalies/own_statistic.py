"""A user's own statistic: a Python function of a map."""

import inspect
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pycore.anomalies.measure import Measure
from pycore.anomalies.own_settings import DEFAULT_NSIDE, SCAN_SUFFIX, OwnStatistic
from pycore.anomalies.skies import BulkSkies
from pycore.arrays import Floats, Real
from pycore.contract import Description, ScanPoint
from pycore.errors import InputError
from pycore.inputs.python_files import in_one_line
from pycore.runtime.identity import identify
from pycore.sky.degrade import degrade
from pycore.sky.marginalised import DipoleFit
from pycore.sky.observation import Observation

# The function is tried on so many null skies before any long work. They are the same in every run.
TRIAL_SKIES = 4
# It is tried again on the map plus these monopoles in µK, which change only how the map is rounded.
TRIAL_MONOPOLES = (0.7, -31.0, 113.0)
# That may move its value by this fraction of the null skies' range.
MOST_WOBBLE = 1e-3
# Values are kept in single precision, which cannot rank those that share more digits than this.
LEAST_RELATIVE_RANGE = 1e-5
SINGLE = np.finfo(np.float32)
FINGERPRINT_DIGITS = 12


def own_measures(observation: Observation, own: Sequence[OwnStatistic]) -> list["OwnMeasure"]:
    """One for each, tried on the screened map. A rank may call it alone.

    Raises
    ------
    InputError
        If a function fails, or its values could not be ranked.
    """
    return [OwnMeasure(observation, each) for each in own]


class OwnMeasure(Measure):
    """A user's function, which gets what `OwnStatistic` promises.

    Each description's method holds a fingerprint of the function, so pieces that are named by
    their methods are never taken for those of another function.

    Attributes
    ----------
    seconds_per_sky, seconds_per_scanned_sky : float
        As timed on the map, without and with the points of any scan.
    """

    def __init__(self, observation: Observation, own: OwnStatistic) -> None:
        self._own = own.loaded()
        assert callable(self._own.function)
        self._function = self._own.function
        if (own.nside or 0) > observation.nside:
            raise self._fault(f"asks for Nside {own.nside}, but the map has {observation.nside}")
        seen = degrade(observation, own.nside or DEFAULT_NSIDE)
        self.instrument = seen.workspace.instrument
        self.skipped = {}

        mask = self.instrument.mask
        self._fit = DipoleFit(seen.nside, mask.astype(float))
        common: dict[str, Any] = {"mask": mask} if _has_parameter(self._function, "mask") else {}
        self._keywords = [common, *(common | cut for cut in _cuts(own))]

        # Its code is read first, since its calls may fill a cache that it can see.
        code = identify({"function": self._function}).fingerprint
        null_values = self._tried(seen.data)
        # Only its values would show a change in a file that it reads.
        whole = identify({"code": code, "values": null_values.astype(np.float32)})
        self.descriptions = self._described(whole.fingerprint[:FINGERPRINT_DIGITS])

    def measure_maps(self, maps: Floats, *, scans: bool = True) -> Real:
        return np.array([self._values(pixels, "a sky", scans) for pixels in maps])

    def _values(self, pixels: Floats, which: str, scans: bool = True) -> list[float]:
        mask = self.instrument.mask
        clean = np.where(mask, self._fit.removed(np.where(mask, pixels.astype(float), 0.0)), 0.0)
        calls = self._keywords if scans else self._keywords[:1]
        return [self._value(clean.copy(), keywords, which) for keywords in calls]

    def _value(self, pixels: Real, keywords: dict[str, Any], which: str) -> float:
        cuts = "".join(f" with {key}={value}" for key, value in keywords.items() if key != "mask")
        try:
            value = self._function(pixels, **keywords)
        except (Exception, SystemExit) as error:
            raise self._fault(f"failed on {which}{cuts}: {in_one_line(error)}") from error

        if unfit := _why_no_number(value):
            raise self._fault(f"returned {unfit} on {which}{cuts}: it must give one finite number")
        return float(value)

    def _tried(self, pixels: Real) -> Real:
        """[trial sky, description], once the function has passed its checks and been timed."""
        first = self._values(pixels, "the map")
        skies = BulkSkies(self.instrument, 0, "trials of a statistic").maps(range(TRIAL_SKIES))
        null_values = np.array([self._values(each, "a null sky") for each in skies])

        start = time.process_time()
        again = [self._values(pixels + monopole, "the map") for monopole in TRIAL_MONOPOLES]
        self.seconds_per_scanned_sky = (time.process_time() - start) / len(again)
        self.seconds_per_sky = self.seconds_per_scanned_sky / len(self._keywords)

        for repeats, nulls in zip(np.transpose([first, *again]), null_values.T, strict=True):
            self._require_rankable(repeats, nulls)
        return null_values

    def _require_rankable(self, repeats: Real, nulls: Real) -> None:
        """One that is exactly constant passes: it may count rare things, and ties give p = 1."""
        values = np.r_[repeats, nulls]
        size = np.abs(values).max()
        if 0 < np.ptp(values) < LEAST_RELATIVE_RANGE * size:
            raise self._fault(
                f"is {repeats[0]:.6g} on every sky, to 5 digits: subtract its constant part"
            )
        # A statistic may be all but zero on null skies, and still be large on the map.
        scale = max(np.ptp(nulls), abs(np.median(repeats) - np.median(nulls)) * MOST_WOBBLE)
        if np.ptp(repeats) > MOST_WOBBLE * scale:
            raise self._fault(
                f"gave both {repeats.min():.6g} and {repeats.max():.6g} on the map: it must "
                "depend on the map alone, and not on chance, earlier calls or rounding"
            )
        if 0 < size < SINGLE.tiny:
            raise self._fault(f"is at most {size:.3g}, too small to keep: take its logarithm")

    def _described(self, fingerprint: str) -> tuple[Description, ...]:
        own = self._own
        method = (
            f"Your function {own.function_name}, on the map at Nside {self.instrument.nside} "
            f"without its monopole and dipole. The function's fingerprint is {fingerprint}."
        )

        def description(name: str, scan: ScanPoint | None) -> Description:
            return Description(
                name, "anomalies", own.name, own.name, method, (), tail=own.tail, scan=scan
            )

        descriptions = [description(own.name, None)]
        if own.scan is not None:
            name = own.name + SCAN_SUFFIX
            title = f"{own.name} at any {own.scan.parameter}"
            for value in own.scan.values:
                point = ScanPoint(name, title, own.scan.parameter, value)
                descriptions.append(description(f"{name}_{value:.15g}", point))
        return tuple(descriptions)

    def _fault(self, words: str) -> InputError:
        return InputError(f"the statistic {self._own.name} {words}")


def _cuts(own: OwnStatistic) -> list[dict[str, float]]:
    """The keyword of each point of its scan."""
    if own.scan is None:
        return []
    return [
        {own.scan.parameter: int(value) if value.is_integer() else value}
        for value in own.scan.values
    ]


def _has_parameter(function: Callable[..., Any], name: str) -> bool:
    """Beside the first, which takes the map."""
    try:
        return name in list(inspect.signature(function).parameters)[1:]
    except (TypeError, ValueError):  # a compiled function may have no signature
        return False


def _why_no_number(value: Any) -> str | None:
    """What the value is instead."""
    if value is None:
        return "None"
    if isinstance(value, np.ndarray) and value.ndim:
        return f"an array of shape {value.shape}"
    if np.ma.is_masked(value):
        return "a masked value"
    if isinstance(value, Sequence) or np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
        return f"a {type(value).__name__}"
    return None if abs(float(value)) <= float(SINGLE.max) else f"{float(value):.3g}"
