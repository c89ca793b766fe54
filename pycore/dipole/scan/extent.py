"""How far the scan and the bands go on a given map, and the observation that they see."""

from typing import NamedTuple

import numpy as np

from pycore.dipole.resolution import analysed_observation, analysis_nside
from pycore.dipole.scan.settings import ScanSettings, band_limits
from pycore.dipole.settings import DipoleSettings
from pycore.errors import InputError
from pycore.sky.checks.screening import screened
from pycore.sky.degrade import degrade
from pycore.sky.floor import highest_safe_lmax
from pycore.sky.instrument import Instrument
from pycore.sky.observation import Observation

DEFAULT_LMAX = 256
# Past this, a map's multipoles depend on how it was put into pixels.
LMAX_PER_NSIDE = 2
# By default a scan ends where the CMB's share of the power falls under this fraction of its best.
LEAST_SHARE = 0.5
DEFAULT_EDGES = (16, 32, 64, 128, 192, 256)
# A default band has at least so many multipoles.
LEAST_WIDTH = 8


class End(NamedTuple):
    """The highest lmax of a scan, and why it is that, as it follows "The scan ends at ℓ = 256"."""

    lmax: int
    reason: str


def scan_of(settings: DipoleSettings) -> ScanSettings:
    """The defaults, if the settings have no scan."""
    return settings.scan or ScanSettings()


def described_end(instrument: Instrument, settings: DipoleSettings) -> End:
    """The end, by the map's description alone. Unless it is given, it is no lower than `lmax`."""
    if (given := scan_of(settings).lmax) is not None:
        return End(given, "as asked")

    weights = instrument.isotropic_weights()
    shares = instrument.spectrum[: weights.size] * weights
    last_seen = np.flatnonzero(shares >= LEAST_SHARE * shares.max())[-1]
    # A modulation reaches one multipole further than its lmax.
    last_possible = np.flatnonzero(shares)[-1] - 1
    ends = [
        End(DEFAULT_LMAX, "which is the default"),
        End(LMAX_PER_NSIDE * instrument.nside, "which is twice the map's Nside"),
        End(int(min(last_seen, last_possible)), "where the CMB sinks into the noise"),
    ]
    return _at_least_the_model(min(ends, key=lambda end: end.lmax), settings)


def scan_end(observation: Observation, settings: DipoleSettings) -> End:
    """The same, but a default end also keeps to what the map's noise floor allows."""
    checked = screened(observation)
    end = described_end(checked, settings)
    if scan_of(settings).lmax is not None or checked.noise.floor is None:
        return end

    while end.lmax > settings.lmax:
        nside = analysis_nside(checked, reaching(settings, end.lmax))
        safe = highest_safe_lmax(degrade(checked, nside)) - 1
        if end.lmax <= safe:
            break
        end = _at_least_the_model(End(safe, "where the beam leaves too little CMB"), settings)
    return end


def scanned_cuts(settings: DipoleSettings, end: End) -> range:
    """Each lmax that is tried. Raises InputError if there are not two."""
    first = scan_of(settings).first_lmax or settings.lmin + 1
    if first <= settings.lmin:
        raise InputError(f"dipole.scan.first_lmax must be above lmin, which is {settings.lmin}")
    if first >= end.lmax:
        raise InputError(
            f"dipole.scan starts at lmax {first} and ends at {end.lmax}, {end.reason}, "
            "so there is nothing to scan"
        )
    return range(first, end.lmax + 1)


def bands_to(settings: DipoleSettings, end: End) -> list[tuple[int, int]]:
    """Each band's lowest and highest multipole."""
    if (given := scan_of(settings).bands) is not None:
        return band_limits(given)
    if end.lmax <= settings.lmin:
        raise InputError(f"dipole.scan.lmax must be above lmin, which is {settings.lmin}")
    lowest = settings.lmin + LEAST_WIDTH - 1
    inner = [edge for edge in DEFAULT_EDGES if lowest <= edge <= end.lmax - LEAST_WIDTH]
    return band_limits((settings.lmin, *inner, end.lmax))


def reaching(settings: DipoleSettings, lmax: int) -> DipoleSettings:
    """The settings with their lmax raised to this, if it is lower."""
    return settings.model_copy(update={"lmax": max(settings.lmax, lmax)})


def observation_to(observation: Observation, settings: DipoleSettings, lmax: int) -> Observation:
    """What an analysis to this lmax sees, or the chains' own observation if that goes further."""
    try:
        return analysed_observation(observation, reaching(settings, lmax))
    except InputError as error:
        raise InputError(f"dipole.scan: {error}") from None


def check(observation: Observation, settings: DipoleSettings) -> None:
    """Raise InputError if the analysis, or any scan and its bands, cannot work on this map."""
    analysed_observation(observation, settings)
    if settings.scan is not None:
        end = scan_end(observation, settings)
        observation_to(observation, settings, scanned_cuts(settings, end)[-1])
        observation_to(observation, settings, bands_to(settings, end)[-1][1])


def _at_least_the_model(end: End, settings: DipoleSettings) -> End:
    """A scan that left out the model's own lmax would not allow for having chosen it."""
    return end if end.lmax >= settings.lmax else End(settings.lmax, "which is the model's own lmax")
