"""Mistakes in a spectrum of correlated noise that the check of the power lets pass."""

from dataclasses import replace

import numpy as np

from pycore.errors import InputError
from pycore.sky.checks.noise_level import misfit
from pycore.sky.harmonics import mode_density
from pycore.sky.instrument import MOST_LMAX_PER_NSIDE, Instrument
from pycore.sky.observation import Observation

# A spectrum's last level is its mean over this fraction of its multipoles.
TAIL = 0.2
# That may be the white noise's, if it lies within this factor of it.
PLATEAU_FACTOR = 2.0
# A map whose noise is as stated passes this log likelihood ratio with a chance of e⁻¹² at most.
DECISIVE_LN_RATIO = 12.0
# Multipoles finer than the pixels are tested if they make this share of the white variance.
TESTED_ALIASED_SHARE = 0.25
# A spectrum that is nowhere this fraction of the model's power may be in mK².
NEGLIGIBLE = 1e-5


def without_plateau(given: Observation, measured: Observation) -> Observation:
    """`given`, less the flat part of its noise spectrum if that is its white noise over again.

    The spectrum of a map of the noise holds the white noise too. `measured` is `given` with the
    white noise that the map holds.
    """
    spectrum = given.noise_spectrum
    if not spectrum.size:
        return given
    plateau = spectrum[int((1 - TAIL) * spectrum.size) :].mean()
    white_power = measured.noise.held_variance.mean(where=measured.mask) * measured.pixel_area
    if not plateau / PLATEAU_FACTOR < white_power < plateau * PLATEAU_FACTOR:
        return given

    rest = np.trim_zeros(np.maximum(spectrum - plateau, 0.0), "b")
    ln_ratio = misfit(measured) - misfit(replace(measured, noise_spectrum=rest))
    return replace(given, noise_spectrum=rest) if ln_ratio > DECISIVE_LN_RATIO else given


def require_aliased_noise_held(observation: Observation) -> None:
    """Refuse a spectrum that goes on far past the pixels' scale, if the map lacks that part.

    The model counts it as white noise, which no level of the stated white noise can take back.
    """
    spectrum = observation.noise_spectrum
    size = MOST_LMAX_PER_NSIDE * observation.nside + 1
    if spectrum.size <= size:
        return
    aliased_variance = mode_density(spectrum.size - 1)[size:] @ spectrum[size:]
    if aliased_variance < TESTED_ALIASED_SHARE * observation.typical_white_variance:
        return

    shortened = replace(observation, noise_spectrum=spectrum[:size])
    if misfit(observation) - misfit(shortened) > DECISIVE_LN_RATIO:
        raise InputError(
            f"the noise spectrum goes on to l = {spectrum.size - 1}, and its part past l = "
            f"{size - 1} puts {np.sqrt(aliased_variance):.2g} uK into each pixel, which the map "
            "lacks: give N_l as the map holds it, times the squared pixel window if the map was "
            "averaged, and ending where its multipoles do"
        )


def doubts_of_noise_spectrum(instrument: Instrument) -> list[str]:
    """A sentence if the correlated noise is too faint to have been meant."""
    if not instrument.noise_spectrum.size:
        return []
    white_power = instrument.typical_white_variance * instrument.pixel_area
    share = np.max(instrument.correlated_spectrum / (instrument.smooth_spectrum + white_power))
    if share >= NEGLIGIBLE:
        return []
    return [
        f"The correlated noise is at most {share:.0e} of the model's power, and changes nothing: "
        "check that it is N_l in uK^2."
    ]
