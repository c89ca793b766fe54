"""The map's power in bands of multipoles beside the model's, both seen through the mask."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import ducc0
import healpy
import numpy as np

from pycore.arrays import Real
from pycore.sky import harmonics
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import DipoleFit
from pycore.sky.observation import Observation
from pycore.sky.transform import transform

# The first multipole of each band.
EDGES = np.array([2, 4, 8, 16, 32, 64, 96, 128, 176, 256, 352, 512, 704, 1024])
# The last band starts below this fraction of the highest multipole, so that it is not too narrow.
LAST_START = 0.8
# The anomalies that are looked for can multiply the power below this.
FIRST_JUDGED = 16
# There a band is judged only if most of it is correlated noise, and may have so much more power.
ANOMALY_FACTOR = 100.0
# Below this none is, since on part of the sky the fitted dipole takes much of the power.
FIRST_JUDGED_IN_NOISE = 8
# A band is judged only if the rest has this many times the white noise's power in it.
SIGNAL_OVER_NOISE = 3.0
# A band may be off by this factor,
POWER_FACTOR = 1.25
# and then by so many σ of its cosmic variance.
SIGMAS = 5.0
# Power that leaks through the mask comes from few modes, so it may be this many times the model's.
LEAK_FACTOR = 3.0
# This fraction of the CMB's variance above the last band may be aliased into the bands.
ALIASED_FRACTION = 0.5
# Correlated noise leads a band if it has more than this share of the model's power.
MOSTLY = 0.5


@dataclass(frozen=True)
class Band:
    """A band of multipoles.

    Attributes
    ----------
    first, last : int
        Its lowest and highest multipole.
    ratio : float
        The map's power over the model's, both seen through the mask.
    allowed : tuple of float, or None
        The lowest and highest plausible ratio. None if the band is not judged.
    correlated_share : float
        The fraction of the model's power that is correlated noise.
    """

    first: int
    last: int
    ratio: float
    allowed: tuple[float, float] | None
    correlated_share: float = 0.0

    def allows(self, ratio: float) -> bool:
        """Whether this ratio would be plausible."""
        if self.allowed is None:
            return True
        low, high = self.allowed
        return low <= ratio <= high


class PowerRatios(NamedTuple):
    """The map over the model: in the rms of the kept pixels, and in each band's power."""

    rms: float
    bands: list[Band]


def power_ratios(observation: Observation) -> PowerRatios:
    """Those of the map at its own Nside, less its monopole and dipole."""
    return PowerGauge(observation).ratios(observation.data)


class PowerGauge:
    """An instrument's model of the power. Each map that is held against it takes one transform.

    If it is `for_many` maps, that is a faster one whose tables they repay.
    """

    def __init__(self, instrument: Instrument, *, for_many: bool = False) -> None:
        self._for_many = for_many
        smooth_variance = instrument.smooth_variance
        # Noisy pixels count for less, so that a few of them cannot hide the rest.
        typical = smooth_variance + instrument.typical_white_variance
        squared_weights = np.minimum(typical / (smooth_variance + instrument.white_variance), 1.0)
        self._weights = np.sqrt(squared_weights)
        self._dipole = DipoleFit(instrument.nside, squared_weights)

        coverage = np.mean(squared_weights)
        white_variance = np.where(instrument.mask, instrument.white_variance, 0.0)
        noise_variance = np.mean(white_variance * squared_weights)
        self._variance = coverage * smooth_variance + noise_variance

        banding = self._banding = _Banding(instrument)
        self._coupled = _through_mask(instrument, self._weights, banding)
        self._white = banding.sum(noise_variance * instrument.pixel_area)
        self._model = self._coupled.sum(axis=0) + self._white
        self._shares = _correlated_fractions(instrument, banding) @ self._coupled / self._model

        variances = harmonics.mode_density(instrument.lmax) * instrument.smooth_spectrum
        finer_variance = variances[banding.lmax + 1 :].sum()
        area = coverage * instrument.pixel_area
        self._aliased = banding.sum(area * finer_variance * ALIASED_FRACTION)
        self._noise = self._white - banding.sum(area * instrument.unresolved_variance)

        modes = banding.sum(1.0) * coverage**2 / np.mean(squared_weights**2)
        self._slack = POWER_FACTOR * np.exp(SIGMAS * np.sqrt(2 / modes))

    def ratios(self, data_uK: Real) -> PowerRatios:
        """Those of a map that is zero where masked. No template is subtracted from it."""
        pixels = self._weights * self._dipole.removed(data_uK)
        spectrum = _pseudo_spectrum(pixels, self._banding.lmax, repeated=self._for_many)
        ratios = self._banding.sum(spectrum) / self._model
        rms = float(np.sqrt(np.mean(pixels**2) / self._variance))
        return PowerRatios(rms, self._bands(ratios))

    def _bands(self, ratios: Real) -> list[Band]:
        own = self._coupled.diagonal()
        # A band with too much power leaks that much more into the others.
        leaking = np.append(np.maximum(ratios, 1.0), 1.0)
        leaks = leaking @ (self._coupled * (1 - np.eye(*self._coupled.shape)))

        low = own / self._slack / self._model  # a map that was smoothed after masking leaks nothing
        most = (own + self._white + self._aliased) * self._slack + leaks * LEAK_FACTOR
        firsts = np.array(self._banding.edges[:-1])
        is_large_scale = firsts < FIRST_JUDGED
        high = most / self._model * np.where(is_large_scale, ANOMALY_FACTOR, 1.0)

        is_judged = own > SIGNAL_OVER_NOISE * self._noise
        is_judged &= firsts >= np.where(self._shares > MOSTLY, FIRST_JUDGED_IN_NOISE, FIRST_JUDGED)
        bands = []
        for index, (first, end) in enumerate(pairwise(self._banding.edges)):
            allowed = (float(low[index]), float(high[index])) if is_judged[index] else None
            share = float(self._shares[index])
            bands.append(Band(int(first), int(end - 1), float(ratios[index]), allowed, share))
        return bands


class _Banding:
    """An instrument's bands, which end at 2 Nside or before."""

    def __init__(self, instrument: Instrument) -> None:
        self.lmax = min(2 * instrument.nside, instrument.lmax)
        self.edges = [*EDGES[LAST_START * self.lmax > EDGES], self.lmax + 1]

    def sum(self, spectrum: Real | float) -> Real:
        """Σ (2ℓ + 1) C_ℓ over each band."""
        counts = 2 * np.arange(self.lmax + 1) + 1
        return np.add.reduceat(counts * spectrum, self.edges[:-1])


def _correlated_fractions(instrument: Instrument, banding: _Banding) -> Real:
    """Of the power in each row of `_through_mask`."""

    def sums(spectrum: Real) -> Real:
        variances = harmonics.mode_density(instrument.lmax) * spectrum
        return np.add.reduceat(np.append(variances, 0.0), banding.edges)

    whole = sums(instrument.smooth_spectrum)
    return sums(instrument.correlated_spectrum) / np.where(whole > 0, whole, 1.0)


def _through_mask(instrument: Instrument, weights: Real, banding: _Banding) -> Real:
    """[true band, seen band]: the mean pseudo-spectrum of the CMB and the correlated noise.

    It is the transform of their correlation function times the mask's. The last row is from above
    the bands.
    """
    mask_spectrum = _pseudo_spectrum(weights, 3 * instrument.nside - 1)
    # So many that the product of the three Legendre series is integrated exactly.
    nodes = (instrument.lmax + 3 * instrument.nside + banding.lmax) // 2 + 1
    theta = ducc0.misc.GL_thetas(nodes)
    kernel = ducc0.misc.GL_weights(nodes, 1) * harmonics.legendre_series(mask_spectrum, theta)

    signal = instrument.smooth_spectrum
    ell = np.arange(signal.size)
    rows = []
    for first, end in pairwise([*banding.edges, signal.size]):
        in_band = np.where((first <= ell) & (ell < end), signal, 0.0)
        correlation = harmonics.legendre_series(in_band, theta)
        seen = harmonics.legendre_moments(kernel * correlation, theta, banding.lmax)
        rows.append(np.maximum(banding.sum(seen), 0.0))
    return np.array(rows)


def _pseudo_spectrum(pixels: Real, lmax: int, *, repeated: bool = False) -> Real:
    if repeated:
        [alm] = transform(healpy.get_nside(pixels), lmax, single=True).adjoint(pixels[None])
    else:
        alm = harmonics.synthesise_adjoint(pixels, lmax)
    pixel_area = 4 * np.pi / pixels.size
    return healpy.alm2cl(pixel_area * alm.astype(complex, copy=False))
