"""The map's power beside the model's, which shows a wrong unit, beam or noise, and a foreground left unmasked."""

import weakref
from dataclasses import dataclass
from itertools import pairwise

import ducc0
import healpy
import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.sky import harmonics
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.observation import T_CMB_UK, Observation
from pycore.sky.pixels import OVERRIDE
from pycore.sky.spectrum import builtin_spectrum

RMS_FACTOR = 10.0
# The anomalies that are looked for can multiply the power below this.
FIRST_JUDGED = 16
SIGNAL_OVER_NOISE = 3.0
# A band may be off by this factor, and then by so many σ of its cosmic variance.
POWER_FACTOR, SIGMAS = 1.25, 5.0
# Power that leaks through the mask comes from few modes, so it may be this many times the model's.
LEAK_FACTOR = 3.0
EDGES = np.array([2, 4, 8, 16, 32, 64, 96, 128, 176, 256, 352, 512, 704, 1024])
# The ratio of the map's rms to the model's that each mistake gives.
UNIT_MISTAKES = {
    1e-6: "in K, and was read as uK; set sky.unit",
    1e-3: "in mK and read as uK, or in K and read as mK; set sky.unit",
    1e3: "in uK and read as mK, or in mK and read as K; set sky.unit",
    1e6: "in uK, and was read as K; set sky.unit",
    1 / T_CMB_UK: "dimensionless, and was read as uK; set sky.unit: dT/T",
    1e3 / T_CMB_UK: "dimensionless, and was read as mK; set sky.unit: dT/T",
}
# A spectrum that is this many times the CMB's, or as small a part of it, is in another form.
FOREIGN_SPECTRUM = 30.0


@dataclass(frozen=True)
class Band:
    first: int
    last: int
    ratio: float
    """The map's power over the model's, both seen through the mask."""
    allowed: tuple[float, float] | None
    """None if the band is not judged."""


_MEASURED: weakref.WeakKeyDictionary[Observation, tuple[float, list[Band]]] = (
    weakref.WeakKeyDictionary()
)


def compare_power(observation: Observation) -> list[Band]:
    return _measure(observation)[1]


def require_plausible_power(observation: Observation) -> None:
    rms_ratio, bands = _measure(observation)
    if not 1 / RMS_FACTOR < rms_ratio < RMS_FACTOR:
        raise InputError(
            f"outside the mask the map's rms is {rms_ratio:.2g} times what the spectrum, beam and noise predict: "
            + _likely_cause(observation, rms_ratio)
        )
    if not observation.check_power:
        return
    seen = degrade(observation, FINEST_NSIDE)
    # A small floor stands in for no noise at all, but noise that would drown the CMB must be there.
    if _instrument_variance(seen) > 4 * seen.signal_variance and rms_ratio < 0.5:
        raise InputError(
            f"the map's rms is {rms_ratio:.2g} times the model's: sky.noise is too high. {OVERRIDE}"
        )
    judged = [(band, band.allowed) for band in bands if band.allowed]
    if wrong := [band for band, (low, high) in judged if not low <= band.ratio <= high]:
        worst = max(wrong, key=lambda band: abs(np.log(band.ratio)))
        if (
            all(low < band.ratio * (T_CMB_UK / 1e6) ** 2 < high for band, (low, high) in judged)
            and rms_ratio < 0.5
        ):
            cause = "it may be dimensionless, and was read as K; if so, set sky.unit: dT/T"
        elif len(wrong) == len(judged) > 2 and np.ptp(np.log([band.ratio for band in wrong])) < 0.3:
            cause = "it is so at all scales, so check the map's calibration and sky.spectrum"
        elif worst.ratio < 1:
            cause = "the map may be smoother than sky.beam (whose FWHM is in arcminutes) and sky.pixel_window say"
        else:
            cause = "a foreground may be left unmasked, sky.beam too wide, or sky.noise too low"
        found = f"at l = {worst.first} to {worst.last} the map has {worst.ratio:.3g} times the model's power"
        raise InputError(f"{found}: {cause}. {OVERRIDE}")


def _likely_cause(observation: Observation, rms_ratio: float) -> str:
    band = slice(10, min(observation.spectrum.size, 60))
    level = (
        observation.spectrum[band].sum() / builtin_spectrum("planck2018")[band].sum()
        if band.stop > 10
        else 1.0
    )
    if not 1 / FOREIGN_SPECTRUM < level < FOREIGN_SPECTRUM:
        return f"the spectrum is {level:.2g} times the CMB's, and must be C_l in uK^2, not D_l or in another unit"
    if rms_ratio > 0:
        nearest = min(UNIT_MISTAKES, key=lambda ratio: abs(np.log(rms_ratio / ratio)))
        if 1 / RMS_FACTOR < rms_ratio / nearest < RMS_FACTOR:
            return f"it is probably {UNIT_MISTAKES[nearest]}"
    return "check its unit (sky.unit), sky.noise, and that bright foregrounds are masked"


def _instrument_variance(seen: Observation) -> float:
    """The white variance without the CMB that is too fine for the pixels, which the map must really hold."""
    return seen.typical_white_variance - seen.unresolved_variance


def _measure(observation: Observation) -> tuple[float, list[Band]]:
    if observation not in _MEASURED:
        seen = degrade(observation, FINEST_NSIDE)
        # Noisy pixels count for less, so that a few of them cannot hide the rest.
        typical = seen.signal_variance + seen.typical_white_variance
        weights = np.sqrt(np.minimum(typical / (seen.signal_variance + seen.white_variance), 1.0))
        noise = np.mean(np.where(seen.mask, seen.white_variance, 0.0) * weights**2)
        modes = (
            np.vstack([np.ones(weights.size), *healpy.pix2vec(seen.nside, np.arange(weights.size))])
            * weights
        )
        pixels = weights * seen.data
        pixels -= (
            np.linalg.lstsq(np.einsum("ip,jp", modes, modes), np.einsum("ip,p", modes, pixels))[0]
            @ modes
        )
        rms_ratio = np.sqrt(
            np.mean(pixels**2) / (np.mean(weights**2) * seen.signal_variance + noise)
        )
        _MEASURED[observation] = (
            float(rms_ratio),
            _bands(seen, pixels, weights, noise * seen.pixel_area),
        )
    return _MEASURED[observation]


def _bands(seen: Observation, pixels: Real, weights: Real, noise: float) -> list[Band]:
    """Pseudo-spectra. The model's is the transform of its correlation function times the mask's."""
    top, signal, share = min(2 * seen.nside, seen.lmax), seen.signal_spectrum, np.mean(weights**2)
    edges = [*EDGES[0.8 * top > EDGES], top + 1]
    measured, of_mask = (
        healpy.alm2cl(seen.pixel_area * harmonics.synthesise_adjoint(*each))
        for each in ((pixels, top), (weights, 3 * seen.nside - 1))
    )
    nodes = (seen.lmax + 3 * seen.nside + top) // 2 + 1
    theta, counts = ducc0.misc.GL_thetas(nodes), 2 * np.arange(top + 1) + 1
    kernel, ell = (
        ducc0.misc.GL_weights(nodes, 1) * harmonics.legendre_series(of_mask, theta),
        np.arange(signal.size),
    )

    def banded(spectrum: Real | float) -> Real:
        return np.add.reduceat(counts * spectrum, edges[:-1])

    def through_mask(first: int, end: int) -> Real:
        correlation = harmonics.legendre_series(signal * ((first <= ell) & (ell < end)), theta)
        return np.maximum(banded(harmonics.legendre_moments(kernel * correlation, theta, top)), 0.0)

    parts = np.array([through_mask(*ends) for ends in pairwise([*edges, signal.size])])
    own, white, modes = (
        parts.diagonal(),
        banded(noise),
        banded(1.0) * share**2 / np.mean(weights**4),
    )
    model = parts.sum(axis=0) + white
    ratios = banded(measured) / model
    leaks = np.append(np.maximum(ratios, 1.0), 1.0) @ (parts * (1 - np.eye(*parts.shape)))
    aliased = banded(
        share * seen.pixel_area * (harmonics.mode_density(seen.lmax) * signal)[top + 1 :].sum() / 2
    )
    slack = POWER_FACTOR * np.exp(SIGMAS * np.sqrt(2 / modes))
    low = own / slack / model  # a map that was smoothed after masking leaks nothing
    high = ((own + white + aliased) * slack + leaks * LEAK_FACTOR) / model
    instrument = white - banded(share * seen.unresolved_variance * seen.pixel_area)
    judged = (np.array(edges[:-1]) >= FIRST_JUDGED) & (own > SIGNAL_OVER_NOISE * instrument)
    return [
        Band(
            int(first),
            int(end - 1),
            float(ratios[i]),
            (float(low[i]), float(high[i])) if judged[i] else None,
        )
        for i, (first, end) in enumerate(pairwise(edges))
    ]
