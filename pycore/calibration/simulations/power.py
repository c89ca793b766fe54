"""Whether simulations have the power that the map's description predicts.

They are held against a few of pycore's own skies, which show both what the mask and the pixels do
to each band and how much it scatters. A band's power is taken to follow a χ² law.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import fdtr, fdtrc

from pycore.arrays import Flags, Real
from pycore.calibration.results import MeanPower
from pycore.calibration.simulations.library import ROLE, SECTION
from pycore.errors import InputError
from pycore.sky.checks.band_powers import POWER_FACTOR, PowerGauge
from pycore.sky.checks.plausibility import RMS_FACTOR
from pycore.sky.cleaning import cleaned
from pycore.sky.null_skies import NullSkies, NullSky
from pycore.sky.observation import Observation

REFERENCE_SKIES = 32
# So few skies may show too small a variance, so it is raised by this factor.
VARIANCE_MARGIN = 1.5
OVERRIDE = f"If that is as intended, set {SECTION}.check_power: false"


class Tolerance(NamedTuple):
    """A band's power may be off by this factor, and then by chance down to this probability."""

    factor: float
    false_alarm: float


# A thousand files in a dozen bands raise a false alarm in under one run in a thousand.
OF_ONE = Tolerance(POWER_FACTOR, 3e-8)
OF_MEAN = Tolerance(1.15, 1e-5)
# Past this the mean gets a caveat. Pixel windows and fitted spectra differ by a few per cent.
DOUBTED = Tolerance(1.05, 1e-4)
# Past this the map itself shows that its description is wrong in a band.
OF_MAP = Tolerance(1.0, 0.01)
# A map of noise with less of the stated rms is in a wrong unit. A floor may be 100 times too high.
LEAST_NOISE = 0.002


class PowerCheck:
    """For a screened observation. Every MPI rank makes it.

    Without `judges_bands` it refuses only an rms that is far off, as in a wrong unit.
    """

    def __init__(self, observation: Observation, *, judges_bands: bool) -> None:
        instrument = observation.workspace.instrument
        self._gauge = PowerGauge(instrument, for_many=True)
        self._judges_bands = judges_bands
        self._mask = instrument.mask
        self._noise_rms = float(np.sqrt(np.median(instrument.noise.variance[instrument.mask])))

        def measure(skies: Iterator[NullSky]) -> Real:
            maps = (cleaned(observation.with_data(sky.pixels)).data for sky in skies)
            return np.array([self.measure(pixels) for pixels in maps])

        drawn = NullSkies(instrument, 0, "power of simulations").shared(
            measure, REFERENCE_SKIES, depends_on={}, label="Simulations: skies to compare them with"
        )
        ratios = np.concatenate(drawn)[:, 1:]
        # What the model takes for a noise floor is put back: no power below it can matter.
        self._floor = np.maximum(1 - ratios.mean(axis=0), 0.0)
        self._expected = ratios.mean(axis=0) + self._floor
        self._modes = 2 * self._expected**2 / (VARIANCE_MARGIN * ratios.var(axis=0, ddof=1))

        self._bands = self._gauge.ratios(observation.data).bands
        self._of_map = self._relative(np.array([band.ratio for band in self._bands]))
        self._is_unchecked = np.array([band.allowed is None for band in self._bands])

    def measure(self, pixels: Real) -> Real:
        """The rms of a cleaned map in µK over the model's, and then each band's power."""
        found = self._gauge.ratios(pixels)
        return np.array([found.rms, *(band.ratio for band in found.bands)])

    def require_plausible(self, measured: Real, name: str) -> None:
        """Refuse one simulation by its name, from what `measure` gave."""
        rms = measured[0]
        if not 1 / RMS_FACTOR < rms < RMS_FACTOR:
            raise InputError(
                f"{ROLE} {name}: outside the mask its rms is {rms:.2g} times the model's; "
                f"check {SECTION}.unit, and that it holds the CMB"
            )
        if fault := self._fault(self._relative(measured[1:]), 1, OF_ONE):
            raise InputError(
                f"{ROLE} {name}: {fault}; check its beam, noise, unit and ordering against the "
                f"map's. {OVERRIDE}"
            )

    def require_noise(self, pixels: Real, name: str) -> None:
        """Refuse a map of noise in µK that a wrong unit has made to vanish. Zero is deliberate."""
        rms = float(pixels[self._mask].std())
        if self._judges_bands and 0 < rms < LEAST_NOISE * self._noise_rms:
            raise InputError(
                f"{ROLE} {name}: outside the mask its rms is {rms:.2g} uK, and the stated noise's "
                f"{self._noise_rms:.2g} uK; check its unit, or set {SECTION}.unit. {OVERRIDE}"
            )

    def judge_mean(self, measured: Real, independent: int) -> tuple[list[MeanPower], list[str]]:
        """The mean of `measured` [sky, number] and any caveat; or InputError if it is far off.

        `independent` is the number of skies that share neither their CMB nor their noise.
        """
        mean = self._relative(measured[:, 1:].mean(axis=0))
        if fault := self._fault(mean, independent, OF_MEAN):
            raise InputError(
                f"{SECTION}: on average, {fault}; check their beam, their spectrum and that they "
                f"hold the map's noise. {OVERRIDE}"
            )

        caveats = []
        if doubt := self._worst(mean, self._differs(mean, independent, DOUBTED)):
            caveats.append(
                f"The simulations may not match the map, and a p-value can come from that: on "
                f"average, {doubt}."
            )
        pairs = zip(self._bands, mean.tolist(), strict=True)
        return [MeanPower(band.first, band.last, ratio) for band, ratio in pairs], caveats

    def _relative(self, ratios: Real) -> Real:
        return (ratios + self._floor) / self._expected

    def _fault(self, power: Real, skies: int, tolerance: Tolerance) -> str | None:
        """The worst band in words, if any is grounds for a refusal.

        Where the map's own check vouches for no description, a band must be unlike the map too.
        """
        if not self._judges_bands:
            return None
        as_for_map = tolerance._replace(factor=POWER_FACTOR)
        is_excused = self._is_unchecked & self._is_like_map(power, skies, as_for_map)
        return self._worst(power, self._differs(power, skies, tolerance) & ~is_excused)

    def _differs(self, power: Real, skies: int, tolerance: Tolerance) -> Flags:
        """Whether each band is off in the mean of so many skies.

        Simulations may know better than the description, so a band passes if the map is like them.
        """
        map_is_off = self._is_off(self._of_map, 1, REFERENCE_SKIES, OF_MAP)
        is_on_that_side = (power > 1) == (self._of_map > 1)
        is_excused = map_is_off & is_on_that_side & self._is_like_map(power, skies, tolerance)
        return self._is_off(power, skies, REFERENCE_SKIES, tolerance) & ~is_excused

    def _is_like_map(self, power: Real, skies: int, tolerance: Tolerance) -> Flags:
        return ~self._is_off(power / self._of_map, skies, 1, tolerance)

    def _worst(self, power: Real, is_wrong: Flags) -> str | None:
        if not is_wrong.any():
            return None

        factors = np.maximum(power, 1 / np.maximum(power, np.finfo(float).eps))
        worst = int(np.argmax(factors * is_wrong))
        band = self._bands[worst]
        return (
            f"the power at l = {band.first} to {band.last} is {power[worst]:.3g} times the "
            f"model's, where the map's is {self._of_map[worst]:.3g}"
        )

    def _is_off(self, ratios: Real, skies: int, other_skies: int, tolerance: Tolerance) -> Flags:
        """For each band's ratio of two means, of so many skies each, by Fisher's F law."""
        freedoms = (skies * self._modes, other_skies * self._modes)
        chance_above = fdtrc(*freedoms, ratios / tolerance.factor)
        chance_below = fdtr(*freedoms, ratios * tolerance.factor)
        return np.minimum(chance_above, chance_below) < tolerance.false_alarm
