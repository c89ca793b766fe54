"""The few thousand numbers of a map that the large-angle statistics need."""

import functools
from typing import NamedTuple

import healpy
import numpy as np
from scipy import sparse

from pycore.arrays import Floats, Real, aligned_empty
from pycore.sky import harmonics, modes
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import FIRST_MULTIPOLE, LOW_MODES
from pycore.sky.transform import Transform, transform
from pycore_kernels import pixel_sums

# Above this a beam of 640′ is under 0.001, so the statistics need only the powers.
MODES_LMAX = 48
# In µK. Sums in single precision would lose the sky beside a larger rms of monopole and dipole.
LARGEST_SINGLE_OFFSET = 300.0


class Projected(NamedTuple):
    """A block of skies, each without its monopole and dipole and zero where masked.

    Attributes
    ----------
    modes : ndarray
        [sky, mode]: the multipoles to `modes_lmax`, in µK and the Galactic basis of `sky.modes`.
    filtered : ndarray
        [sky, filter]: the products with the projection's filters.
    powers : ndarray
        [sky, ℓ]: Σ_m |a_ℓm|², in µK².
    antipodal : ndarray
        [sky]: the sum of T(n) T(−n) over all pixels, in µK².
    """

    modes: Floats
    filtered: Real
    powers: Real
    antipodal: Real


def band_limit(instrument: Instrument, wanted: int) -> int:
    """`wanted`, as far as the grid has modes for it."""
    return min(wanted, 3 * instrument.nside - 1)


def modes_lmax(instrument: Instrument) -> int:
    """The highest multipole of `Projected.modes`."""
    return band_limit(instrument, MODES_LMAX)


def mask_alm(instrument: Instrument, lmax: int) -> Floats:
    """The mask's coefficients in its own frame, by a plain sum over pixels."""
    return instrument.pixel_area * harmonics.synthesise_adjoint(instrument.mask.astype(float), lmax)


def at_antipodes(maps: Floats) -> Floats:
    """The maps, with each pixel's value moved to the pixel opposite."""
    nside = healpy.npix2nside(maps.shape[-1])
    centres = healpy.pix2vec(nside, np.arange(maps.shape[-1]))
    return maps[..., healpy.vec2pix(nside, *np.negative(centres))]


class Projection:
    """From maps to `Projected`. The dipole's fit is taken from the results, which saves a pass.

    Parameters
    ----------
    instrument : Instrument
        That of the maps.
    lmax : int
        The highest multipole of the powers, if it is above `modes_lmax`.
    filters : ndarray
        [filter, pixel]: maps that are zero where masked.
    """

    def __init__(self, instrument: Instrument, lmax: int, filters: Real) -> None:
        self.instrument = instrument
        self.modes_lmax = modes_lmax(instrument)
        self.lmax = max(lmax, self.modes_lmax)
        self.filters = filters

        # Each coefficient's real and imaginary parts lie in turn.
        ell, _ = harmonics.degrees_and_orders(self.lmax)
        weights = instrument.pixel_area**2 * harmonics.multiplicities(self.lmax)
        places = (ell.repeat(2), np.arange(2 * ell.size))
        self._by_degree = sparse.csr_array((weights.repeat(2), places))
        self._low_coefficients = np.flatnonzero(ell < FIRST_MULTIPOLE)
        self._kept_coefficients = np.flatnonzero(ell <= self.modes_lmax)

        self._low_maps = self._masked_maps(modes.to_alm(np.eye(LOW_MODES)))
        vectors = np.vstack([filters, at_antipodes(self._low_maps)])
        self._vectors = {np.dtype(kind): _aligned(vectors, kind) for kind in ("f4", "f8")}
        self._transforms = {
            kind: Transform(instrument.nside, self.lmax, single=kind == "f4", keep=instrument.mask)
            for kind in self._vectors
        }

        # What the monopole and dipole add to each sum, and how their own sums give their sizes.
        low_alm, self._low_products, _ = self._sums(self._low_maps)
        low_parts = low_alm.view(float)
        self._low_parts = {kind: low_parts.astype(kind) for kind in self._vectors}
        self._fit = np.linalg.pinv(self._low_sums(low_alm))

    def __call__(self, maps: Floats) -> Projected:
        """Of maps [sky, pixel] in µK, which are zero where masked."""
        alm, products, antipodal = self._sums(maps)
        amounts = self._low_sums(alm) @ self._fit

        parts = alm.view(maps.dtype)
        parts -= np.einsum("sk,kp->sp", amounts.astype(maps.dtype), self._low_parts[maps.dtype])
        remaining = products - amounts @ self._low_products
        antipodal -= np.sum(amounts * (products + remaining)[:, -LOW_MODES:], axis=1)

        kept = alm.take(self._kept_coefficients, axis=1)
        own_modes = self.instrument.pixel_area * modes.from_alm(kept)
        if self.instrument.frame != "galactic":
            own_modes = (_rotation(self.instrument.frame, self.modes_lmax) @ own_modes.T).T
        powers = np.array([self._by_degree @ each for each in np.square(parts)])
        projected = Projected(
            own_modes.astype(maps.dtype, order="C"), remaining[:, :-LOW_MODES], powers, antipodal
        )

        is_offset = np.linalg.norm(amounts, axis=1) > LARGEST_SINGLE_OFFSET * np.sqrt(4 * np.pi)
        if maps.dtype == np.float32 and is_offset.any():
            for rough, exact in zip(projected, self(maps[is_offset].astype(float)), strict=True):
                rough[is_offset] = exact
        return projected

    def mode_weights(self, indices: range) -> Real:
        """[mode, pixel]: the maps whose products with a sky are these of its `modes`."""
        chosen = np.eye(len(indices), (self.modes_lmax + 1) ** 2, indices.start)
        maps = self._masked_maps(modes.to_alm(chosen, self.instrument.frame))
        maps -= (maps @ self._low_maps.T) @ self._fit @ self._low_maps
        return self.instrument.pixel_area * maps

    def _sums(self, maps: Floats) -> tuple[Floats, Real, Real]:
        """Yᵀ maps, their products with the vectors, and their antipodal sums."""
        nside = self.instrument.nside
        maps = np.ascontiguousarray(maps)
        vectors = self._vectors[maps.dtype]
        products = np.empty((len(maps), len(vectors)))
        antipodal = np.empty(len(maps))
        level = pixel_sums.HIGHEST_LEVEL
        pixel_sums.sum_over_pixels(maps, vectors, nside, products, antipodal, level)
        return self._transforms[maps.dtype].adjoint(maps), products, antipodal

    def _low_sums(self, alm: Floats) -> Real:
        """[sky, low mode]: the products with the monopole and dipole, in the map's own frame."""
        return modes.from_alm(alm.take(self._low_coefficients, axis=1))

    def _masked_maps(self, alm: Floats) -> Real:
        maps = transform(self.instrument.nside, harmonics.band_limit(alm)).synthesise(alm)
        maps *= self.instrument.mask
        return maps


@functools.cache
def _rotation(frame: str, lmax: int) -> sparse.csr_array:
    """From modes in `frame` to Galactic ones. It is far faster than rotating each sky anew."""
    # Multipoles do not mix, so one rotation serves a mode of each.
    places = np.arange((lmax + 1) ** 2) - modes.degrees(lmax) ** 2
    combs = (places == np.arange(2 * lmax + 1)[:, None]).astype(float)
    rotated = modes.from_alm(modes.to_alm(combs), frame)
    blocks = [rotated[: 2 * ell + 1, ell**2 : (ell + 1) ** 2].T for ell in range(lmax + 1)]
    return sparse.csr_array(sparse.block_diag(blocks))


def _aligned(values: Real, kind: str) -> Floats:
    copy = aligned_empty(values.shape, kind)
    copy[:] = values
    return copy
