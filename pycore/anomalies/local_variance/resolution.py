"""The resolution at which the local variance is taken: Nside 128 and 60′, or a map's own."""

import numpy as np

from pycore.anomalies.local_variance.discs import KeptModes
from pycore.arrays import Floats
from pycore.sky import windows
from pycore.sky.instrument import Instrument
from pycore.sky.transform import transform

# Those of Herold et al. 2025.
NSIDE = 128
FWHM_ARCMIN = 60.0
# A beam within this fraction of that width counts as that beam.
SAME_WIDTH = 0.05
# A beam's width is read where it falls to this, or at this multipole if it falls more slowly.
WIDTH_LEVEL = 0.6
WIDTH_MULTIPOLE = 135
SMOOTHED_LMAX = 3 * NSIDE - 1
# A lone kept pixel holds 0.18 or more of its own smoothed value. Less could only be ringing.
LEAST_SMOOTHED_MASK = 0.1
# A variance means little in a disc of fewer pixels.
LEAST_PIXELS_IN_DISC = 10


def beam_width_arcmin(instrument: Instrument) -> float:
    """The FWHM of the Gaussian that falls as the beam does, without the pixel window."""
    beam = instrument.beam[: WIDTH_MULTIPOLE + 1]
    ell = int(np.flatnonzero(beam < WIDTH_LEVEL).min(initial=beam.size - 1))
    sigma_squared = -2 * np.log(np.clip(beam[ell], np.finfo(float).tiny, 1)) / (ell * (ell + 1))
    return float(60 * np.degrees(np.sqrt(8 * np.log(2) * abs(sigma_squared))))


def needs_smoothing(instrument: Instrument) -> bool:
    """Whether a map of at most Nside 128 is to be smoothed. A coarser one is used as it is."""
    is_sharper = beam_width_arcmin(instrument) < (1 - SAME_WIDTH) * FWHM_ARCMIN
    return instrument.nside == NSIDE and is_sharper


def why_unresolved(instrument: Instrument, radius_deg: float) -> str | None:
    """A sentence, if a disc of this radius holds too few independent pixels."""
    pixels = instrument.mask.size * (1 - np.cos(np.radians(radius_deg))) / 2
    if pixels < LEAST_PIXELS_IN_DISC:
        return (
            f"A disc of {radius_deg:g}° holds {pixels:.1f} pixels at Nside {instrument.nside}, "
            f"and its variance needs {LEAST_PIXELS_IN_DISC}."
        )
    width_deg = beam_width_arcmin(instrument) / 60
    if width_deg > (1 + SAME_WIDTH) * radius_deg:
        return f"The beam, of {width_deg:.1f}°, is wider than the discs' radius of {radius_deg:g}°."
    return None


def resolution_sentence(instrument: Instrument) -> str:
    """What is done to a map of at most Nside 128."""
    width = beam_width_arcmin(instrument)
    if needs_smoothing(instrument):
        return f"The kept pixels are smoothed to {FWHM_ARCMIN:g}′ at Nside {NSIDE}."
    own = f"The map is used as it is, at Nside {instrument.nside} with a beam of {width:.0f}′"
    if instrument.nside == NSIDE and width <= (1 + SAME_WIDTH) * FWHM_ARCMIN:
        return f"{own}."
    return f"{own}, so the value is not that of Nside {NSIDE} and {FWHM_ARCMIN:g}′."


class Smoother:
    """Widens the beam to 60′. Each pixel becomes a weighted mean of the kept pixels about it."""

    def __init__(self, instrument: Instrument, modes: KeptModes) -> None:
        extra_width = np.sqrt(FWHM_ARCMIN**2 - beam_width_arcmin(instrument) ** 2)
        self._window = instrument.pixel_area * windows.gaussian_beam(extra_width, SMOOTHED_LMAX)
        self._modes = modes
        [shares] = self._convolved(instrument.mask[None])
        self._gains = instrument.mask / np.maximum(shares, LEAST_SMOOTHED_MASK)

    def __call__(self, maps: Floats) -> Floats:
        """[sky, pixel] in single precision, without the monopole and dipole."""
        # Smoothed first, a dipole would leave a step along the mask's edge.
        smoothed = self._convolved(np.array([self._modes.removed(each) for each in maps]))
        smoothed *= self._gains
        return smoothed

    def _convolved(self, maps: Floats) -> Floats:
        harmonic = transform(NSIDE, SMOOTHED_LMAX, single=True)
        return harmonic.synthesise(harmonic.adjoint(maps), self._window[None])
