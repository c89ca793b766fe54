"""Blocks of null skies in single precision.

Their model is that of `sky.null_skies`. Their random numbers come from a counter, since a Generator
for each sky would cost more than its transform.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import cached_property

import numpy as np

from pycore.anomalies.skies.normals import Normals
from pycore.arrays import Floats, Real, Single, aligned_empty
from pycore.runtime import ranks
from pycore.sky import harmonics
from pycore.sky.floor import without_floor
from pycore.sky.instrument import Instrument, once_per_instrument
from pycore.sky.template_fit import fit_weights
from pycore.sky.transform import Transform

# The measures' fixed costs are small beside a block of so many pixels: 32 maps at Nside 128.
PIXELS_IN_BLOCK = 32 * 12 * 128**2
LEAST_SKIES_IN_BLOCK = 2
MOST_SKIES_IN_BLOCK = 128
# More share the Legendre functions no better.
MAPS_IN_PASS = 16
# Without the finest scales, the multipoles that hold this last fraction of the variance are drawn
# as white noise. Those to the given multipole never are.
WHITENED_VARIANCE = 1e-4
NEVER_WHITENED_LMAX = 256

CmbChange = Callable[[Floats, range], None]
"""Edits in place the CMB [sky, coefficient] of the skies of these numbers.

The coefficients are in µK, through `BulkSkies.transfer`, and in single precision.
"""


class _Part(IntEnum):
    """Each has random numbers of its own."""

    CMB = 0
    CORRELATED_NOISE = 1
    WHITE_NOISE = 2
    REDUCED_SKY = 3


class BulkSkies:
    """A library of isotropic Gaussian skies, as a screened map would hold them.

    They are zero where masked, lack any noise floor, and have lost their templates' fit. A sky
    does not depend on its block, the threads or the rank.

    Parameters
    ----------
    instrument : Instrument
        What sees them.
    seed : int
        The run's.
    purpose : str
        Libraries of different purposes are independent.
    change : callable, optional
        Alters each block's CMB before the noise is added: see `CmbChange`.
    finest_scales : bool
        If False, the last multipoles of a smoothed map are drawn as white noise of the same
        variance, which is faster. It is for statistics that are known not to look at them.

    Attributes
    ----------
    lmax : int
        The band limit of the coefficients.
    transfer : ndarray
        The beam times the pixel window, from ℓ = 0 to `lmax`.
    block_length : int
        The number of skies in each of `blocks`.
    """

    def __init__(
        self,
        instrument: Instrument,
        seed: int,
        purpose: str,
        change: CmbChange | None = None,
        *,
        finest_scales: bool = True,
    ) -> None:
        self.instrument = instrument
        self.change = change
        self._normals = {part: Normals(seed, purpose, part) for part in _Part}
        fitting = PIXELS_IN_BLOCK // instrument.mask.size
        self.block_length = min(max(fitting, LEAST_SKIES_IN_BLOCK), MOST_SKIES_IN_BLOCK)

        held = without_floor(instrument)
        power = harmonics.mode_density(held.lmax) * held.smooth_spectrum
        self.lmax = held.lmax if finest_scales else _lowered_lmax(power)
        modelled = slice(self.lmax + 1)
        self.transfer = held.transfer[modelled]
        self._cmb_scales = _coefficient_scales(held.signal_spectrum[modelled])
        self._correlated_scales = _coefficient_scales(held.correlated_spectrum[modelled])

        white = held.white_variance + power[self.lmax + 1 :].sum()
        self._white_scales = np.sqrt(np.where(held.mask, white, 0.0)).astype(np.float32)

    def maps(self, numbers: range) -> Single:
        """[sky, pixel] in µK: the skies of these consecutive numbers."""
        maps = self._blank_maps(len(numbers))
        for block in ranks.batches(numbers, self.block_length):
            self._draw(block, maps[block.start - numbers.start : block.stop - numbers.start])
        return maps

    def blocks(self, numbers: range) -> Iterator[Single]:
        """`maps`, a block at a time. Each is read-only, and the next overwrites it."""
        for block in ranks.batches(numbers, self.block_length):
            maps = self._block[: len(block)]
            self._draw(block, maps)
            maps.setflags(write=False)
            yield maps

    def normals(self, numbers: range, size: int) -> Single:
        """[sky, size]: standard Gaussian numbers, for a measure that can do without the maps."""
        values = aligned_empty((len(numbers), size), np.float32)
        self._normals[_Part.REDUCED_SKY].fill(values, numbers.start, np.ones(size, np.float32))
        return values

    def cleaned(self, maps: Floats) -> Floats:
        """A copy of [sky, pixel] less the templates' fit, as these skies have lost it.

        The result does not depend on any amount of the templates that was subtracted before.
        """
        if not self.instrument.template_names:
            return maps.copy()
        maps = maps.astype(float)
        _subtract_fit(maps, fit_weights(self.instrument), self.instrument.templates)
        return maps

    def _draw(self, numbers: range, maps: Single) -> None:
        """Into `maps`, whose masked pixels are zero already."""
        if numbers.step != 1:
            raise ValueError("the skies' numbers must be consecutive")
        parts = self._coefficients[: len(numbers)]
        alm = parts.view(np.complex64)
        self._normals[_Part.CMB].fill(parts, numbers.start, self._cmb_scales)
        if self.change:
            self.change(alm, numbers)
        if self.instrument.noise_spectrum.size:
            correlated = self._normals[_Part.CORRELATED_NOISE]
            correlated.add_to(parts, numbers.start, self._correlated_scales)

        self._transform.synthesise(alm, out=maps)
        self._normals[_Part.WHITE_NOISE].add_to(maps, numbers.start, self._white_scales)
        if self.instrument.template_names:
            _subtract_fit(maps, *_single_fit(self.instrument))

    def _blank_maps(self, count: int) -> Single:
        maps = aligned_empty((count, self.instrument.mask.size), np.float32)
        maps.fill(0)
        return maps

    @cached_property
    def _transform(self) -> Transform:
        return Transform(
            self.instrument.nside,
            self.lmax,
            single=True,
            keep=self.instrument.mask,
            most_maps_in_pass=MAPS_IN_PASS,
        )

    # These two are kept, since fresh pages would cost more than the random numbers in them.
    @cached_property
    def _block(self) -> Single:
        return self._blank_maps(self.block_length)

    @cached_property
    def _coefficients(self) -> Single:
        return aligned_empty((self.block_length, self._cmb_scales.size), np.float32)


def _lowered_lmax(power: Real) -> int:
    """From the variance in a pixel that each multipole gives."""
    enough = int(np.searchsorted(np.cumsum(power), (1 - WHITENED_VARIANCE) * power.sum()))
    return min(max(enough, NEVER_WHITENED_LMAX), power.size - 1)


def _coefficient_scales(spectrum: Real) -> Single:
    """The standard deviation of each coefficient's real and imaginary part, in turn."""
    ell, m = harmonics.degrees_and_orders(spectrum.size - 1)
    shares = np.where(m[:, None] == 0, [1.0, 0.0], 0.5)
    return np.sqrt(spectrum[ell, None] * shares).astype(np.float32).ravel()


@once_per_instrument
def _single_fit(instrument: Instrument) -> tuple[Single, Single]:
    """The fit's weights and the templates, both [template, pixel]."""
    return fit_weights(instrument).astype(np.float32), instrument.templates.astype(np.float32)


def _subtract_fit(maps: Floats, weights: Floats, templates: Floats) -> None:
    # Not by BLAS, whose order of addition depends on the block and the threads.
    for pixels in maps:
        amplitudes = np.einsum("tp,p", weights, pixels)
        pixels -= np.einsum("t,tp", amplitudes, templates)
