"""The few thousand numbers of a map that the large-angle statistics need."""

from dataclasses import dataclass
from functools import cached_property

import healpy
import numpy as np

from pycore.arrays import Floats, Indices, Real
from pycore.sky import modes
from pycore.sky.instrument import Instrument, once_per_instrument
from pycore.sky.marginalised import FIRST_MULTIPOLE, LOW_MODES
from pycore.sky.transform import transform

# In µK. Sums in single precision would lose the sky beside a larger rms of monopole and dipole.
LARGEST_SINGLE_OFFSET = 300.0


@dataclass(frozen=True)
class Projected:
    """A block of skies, each without its monopole and dipole and zero where masked.

    Attributes
    ----------
    modes : ndarray
        [sky, mode]: the multipoles in µK, in the Galactic basis of `sky.modes`.
    filtered : ndarray
        [sky, filter]: the products with the projection's filters.
    antipodal : ndarray
        [sky]: the sum of T(n) T(−n) over all pixels, in µK².
    """

    modes: Floats
    filtered: Floats
    antipodal: Real

    @cached_property
    def powers(self) -> Real:
        """[sky, ℓ]: Σ_m |a_ℓm|², in µK²."""
        return modes.sum_by_degree(np.square(self.modes)).astype(float)


def modes_of(maps: Floats, instrument: Instrument, lmax: int) -> Real:
    """[map, mode]: the Galactic multipoles by plain sums over pixels, in the maps' precision."""
    alm = transform(instrument.nside, lmax, single=_is_single(maps)).adjoint(maps)
    return instrument.pixel_area * modes.from_alm(alm, instrument.frame)


def mask_modes(instrument: Instrument, lmax: int) -> Real:
    """[mode]: those of the mask."""
    return modes_of(instrument.mask[None].astype(float), instrument, lmax)[0]


@once_per_instrument
def antipodes(instrument: Instrument) -> Indices:
    """The pixel opposite each of the first half of the pixels. They are the second half."""
    centres = healpy.pix2vec(instrument.nside, np.arange(instrument.mask.size // 2))
    opposite = healpy.vec2pix(instrument.nside, *np.negative(centres))
    # Half of the equator's ring lies in each half of the pixels.
    assert opposite.min() == opposite.size
    return opposite


class Projection:
    """From maps to `Projected`. The dipole's fit is taken from the results, which saves a pass.

    Parameters
    ----------
    instrument : Instrument
        That of the maps.
    lmax : int
        The highest multipole.
    filters : ndarray
        [filter, pixel]: maps that are zero where masked.
    """

    def __init__(self, instrument: Instrument, lmax: int, filters: Real) -> None:
        self.instrument = instrument
        self.lmax = lmax
        self.mode_count = (lmax + 1) ** 2
        self.size = self.mode_count + len(filters)
        self._antipodes = antipodes(instrument)

        low_maps = self._masked_maps(np.eye(LOW_MODES), FIRST_MULTIPOLE - 1)
        self._vectors = np.vstack([filters, self._turned(low_maps) * instrument.mask])
        self._single_vectors = self._vectors.astype(np.float32)

        # What the monopole and dipole add to each sum, and how their own sums give their sizes.
        self._low_sums, self._low_antipodal = self._sums(low_maps)
        self._fit = np.linalg.pinv(self._low_sums[:, :LOW_MODES])

    def __call__(self, maps: Floats) -> Projected:
        """Of maps [sky, pixel] in µK, which are zero where masked."""
        sums, with_turned = self._sums(maps)
        amounts = sums[:, :LOW_MODES] @ self._fit
        numbers = sums - amounts @ self._low_sums
        cross_terms = amounts * (amounts @ self._low_antipodal - 2 * with_turned)
        antipodal = self._antipodal_sums(maps) + cross_terms.sum(axis=1)

        offsets = np.linalg.norm(amounts, axis=1) / np.sqrt(4 * np.pi)
        is_rough = offsets > LARGEST_SINGLE_OFFSET
        if _is_single(maps) and is_rough.any():
            exact = self(maps[is_rough].astype(float))
            numbers[is_rough] = np.hstack([exact.modes, exact.filtered])
            antipodal[is_rough] = exact.antipodal
        return self.of_numbers(numbers, antipodal)

    def of_numbers(self, numbers: Floats, antipodal: Real) -> Projected:
        """From [sky, number], which holds the modes and then the filters' products."""
        return Projected(numbers[:, : self.mode_count], numbers[:, self.mode_count :], antipodal)

    def weights(self, indices: range) -> Real:
        """[number, pixel]: the maps whose products with a sky are these of its numbers."""
        chosen = np.eye(len(indices), self.size, indices.start)
        fitted = np.zeros_like(chosen)
        fitted[:, :LOW_MODES] = chosen @ self._low_sums.T @ self._fit
        rows = self.instrument.pixel_area * (chosen - fitted)[:, : self.mode_count]
        maps = self._masked_maps(rows, self.lmax)
        if indices.stop > self.mode_count:
            maps += chosen[:, self.mode_count :] @ self._vectors[:-LOW_MODES]
        return maps

    def _sums(self, maps: Floats) -> tuple[Real, Real]:
        """[sky, number] before the fit, and [sky, low mode]: sums with each one's antipodes."""
        vectors = self._single_vectors if _is_single(maps) else self._vectors
        products = (maps @ vectors.T).astype(float)
        own_modes = modes_of(maps, self.instrument, self.lmax)
        return np.hstack([own_modes, products[:, :-LOW_MODES]]), products[:, -LOW_MODES:]

    def _antipodal_sums(self, maps: Floats) -> Real:
        half = self._antipodes.size
        return 2 * np.array([each[:half] @ each.take(self._antipodes) for each in maps], float)

    def _turned(self, maps: Real) -> Real:
        """With each pixel's value at its antipode."""
        half = self._antipodes.size
        turned = np.empty_like(maps)
        turned[:, :half] = maps[:, self._antipodes]
        turned[:, self._antipodes] = maps[:, :half]
        return turned

    def _masked_maps(self, rows: Real, lmax: int) -> Real:
        alm = modes.to_alm(rows, self.instrument.frame)
        maps = transform(self.instrument.nside, lmax).synthesise(alm)
        maps *= self.instrument.mask
        return maps


def _is_single(maps: Floats) -> bool:
    return maps.dtype == np.float32
