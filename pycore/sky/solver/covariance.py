"""The pixel covariance C = Y (S + N_ℓ) Yᵀ + N, as a product with vectors over the kept pixels."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Floats, Indices, Real
from pycore.runtime.threads import thread_count
from pycore.sky import harmonics
from pycore.sky.instrument import Instrument
from pycore.sky.transform import Transform
from pycore_kernels import descent


class SignalCovariance(NamedTuple):
    """S: a covariance of the CMB's coefficients, beam included, in µK².

    Attributes
    ----------
    spectrum : ndarray
        The variance at each multipole, from ℓ = 0 to the instrument's lmax.
    coupled_lmax : int
        Up to this multipole, `multiply` stands in for the spectrum.
    multiply : callable or None
        The product of the covariance with coefficients to `coupled_lmax`, in double precision.
    """

    spectrum: Real
    coupled_lmax: int = -1
    multiply: Callable[[Complex], Complex] | None = None


class Covariance:
    """C in one precision, for vectors over `pixels`, which are the kept ones in any order.

    Attributes
    ----------
    instrument, pixels
        As given.
    transform : Transform
        Y, between coefficients and those vectors.
    typical_noise : float
        The rms of N in a pixel, in µK.
    """

    def __init__(self, instrument: Instrument, pixels: Indices, *, single: bool) -> None:
        self.instrument = instrument
        self.pixels = pixels
        self.transform = Transform(instrument.nside, instrument.lmax, single=single, pixels=pixels)
        self.typical_noise = math.sqrt(instrument.typical_white_variance)
        self._variance = instrument.white_variance[pixels].astype(self.transform.real_type)
        self._correlated = instrument.correlated_spectrum

    def times(
        self,
        vectors: Floats,
        signals: Sequence[SignalCovariance],
        alm: Floats,
        out: Floats | None = None,
    ) -> Floats:
        """C vectors [map, kept pixel], each with its own S. `alm` is Yᵀ vectors."""
        windows = np.array([signal.spectrum for signal in signals]) + self._correlated
        replaced = []
        for signal, window, own in zip(signals, windows, alm, strict=True):
            if signal.multiply is not None:
                coupled = _coefficients_to(signal.coupled_lmax, self.transform.lmax)
                low = own[coupled]
                replaced.append((own, coupled, low))
                noise = harmonics.scale(low, self._correlated)
                own[coupled] = signal.multiply(low.astype(complex)) + noise
                window[: signal.coupled_lmax + 1] = 1.0

        images = self.transform.synthesise(alm, windows, out=out)
        for own, coupled, low in replaced:  # cheaper than a copy of all the coefficients
            own[coupled] = low
        descent.add_noise(self._variance, vectors, images, thread_count())
        return images


@functools.lru_cache(maxsize=4)
def _coefficients_to(low_lmax: int, lmax: int) -> Indices:
    ell, _ = harmonics.degrees_and_orders(lmax)
    return np.flatnonzero(ell <= low_lmax)
