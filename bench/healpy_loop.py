"""The seven classic statistics on null skies, as a careful user of healpy and NumPy would loop.

All that does not depend on the sky is made once, no transform iterates or runs further than it
must, and the discs are one sparse matrix. It has no scans. Its alignment is that of the masked map,
which is cheaper than a Wiener filter.
"""

import time

import healpy
import numpy as np
from scipy.sparse import csr_array
from scipy.special import comb
from threadpoolctl import threadpool_limits

from pycore.arrays import Complex, Flags, Real

LARGE_ANGLE_LMAX = 64
PARITY_LMAX = 27
COARSE_NSIDE = 16
COARSE_FWHM_ARCMIN = 640
DISC_RADIUS_DEG = 8
LEAST_KEPT = 0.1
ECLIPTIC_NORTH_DEG = (96.384, 29.811)
# For the discs' means and weights. They are not timed.
REFERENCE_SKIES = 8


class HealpyLoop:
    """For a mask, the spectrum in µK² through the beam, and the rms of the noise in µK."""

    def __init__(self, mask: Flags, spectrum: Real, noise_rms: float) -> None:
        self._mask = mask
        self._nside = healpy.get_nside(mask)
        self._spectrum = spectrum
        self._noise_rms = noise_rms
        self._rng = np.random.default_rng()

        self._low_modes = _low_modes(self._nside) * mask
        self._low_fit = np.linalg.pinv(self._low_modes.T)
        directions = healpy.pix2vec(self._nside, np.arange(mask.size))
        self._antipodes = healpy.vec2pix(self._nside, *np.negative(directions))
        self._pairs = np.count_nonzero(mask & mask[self._antipodes])
        self._prepare_angles()
        self._prepare_hemisphere()
        self._prepare_discs()

    def draw(self) -> Real:
        """A masked map in µK, without its monopole and dipole."""
        pixels = healpy.synfast(self._spectrum, self._nside, lmax=self._spectrum.size - 1)
        pixels += self._noise_rms * self._rng.standard_normal(pixels.size)
        pixels *= self._mask
        return pixels - self._low_fit @ pixels @ self._low_modes

    def measure(self, pixels: Real) -> dict[str, float]:
        """The statistics of such a map."""
        powers, alm = healpy.anafast(pixels, lmax=LARGE_ANGLE_LMAX, iter=0, alm=True)
        correlation = self._series @ powers / self._mask_correlation
        ell = np.arange(PARITY_LMAX + 1)
        bands = ell * (ell + 1) * (self._weights * correlation @ self._legendre[:, ell])
        north = healpy.alm2map(healpy.almxfl(alm, self._coarse_window), COARSE_NSIDE)[self._north]
        dipole = self._disc_fit @ (self._disc_variances(pixels) / self._disc_means - 1)
        return {
            "s_half": np.sum(self._weights * correlation**2, where=self._cosines < 0.5),
            "c180": pixels @ pixels[self._antipodes] / self._pairs,
            "quadrupole": bands[2],
            "parity": bands[2::2].mean() / bands[3::2].mean(),
            "alignment": np.abs(_area_vectors(alm, 3) @ _area_vectors(alm, 2)[0]).mean(),
            "northern_variance": north.var(),
            "local_variance_dipole": float(np.linalg.norm(dipole[1:])),
        }

    def _prepare_angles(self) -> None:
        self._cosines, self._weights = np.polynomial.legendre.leggauss(4 * LARGE_ANGLE_LMAX)
        self._legendre = np.polynomial.legendre.legvander(self._cosines, LARGE_ANGLE_LMAX)
        self._series = self._legendre * (2 * np.arange(LARGE_ANGLE_LMAX + 1) + 1) / (4 * np.pi)
        mask_powers = healpy.anafast(self._mask.astype(float), lmax=LARGE_ANGLE_LMAX, iter=0)
        self._mask_correlation = self._series @ mask_powers

    def _prepare_hemisphere(self) -> None:
        pole = healpy.ang2vec(*ECLIPTIC_NORTH_DEG, lonlat=True)
        is_kept = healpy.ud_grade(self._mask.astype(float), COARSE_NSIDE) > 1 - LEAST_KEPT
        self._north = is_kept & (pole @ _low_modes(COARSE_NSIDE)[1:] > 0)
        fwhm = np.radians(COARSE_FWHM_ARCMIN / 60)
        self._coarse_window = healpy.gauss_beam(fwhm, LARGE_ANGLE_LMAX)

    def _prepare_discs(self) -> None:
        modes = _low_modes(COARSE_NSIDE)
        radius = np.radians(DISC_RADIUS_DEG)
        discs = [healpy.query_disc(self._nside, centre, radius) for centre in modes[1:].T]
        used = [index for index, disc in enumerate(discs) if self._mask[disc].mean() > LEAST_KEPT]
        kept = [discs[index][self._mask[discs[index]]] for index in used]

        counts = np.array([each.size for each in kept])
        columns = np.concatenate(kept).astype(np.int32)
        starts = np.r_[0, np.cumsum(counts)].astype(np.int32)
        shape = (len(kept), self._mask.size)
        self._discs = csr_array((np.repeat(1 / counts, counts), columns, starts), shape=shape)

        variances = np.array([self._disc_variances(self.draw()) for _ in range(REFERENCE_SKIES)])
        self._disc_means = variances.mean(axis=0)
        weighted = modes[:, used] * self._disc_means**2 / variances.var(axis=0)
        self._disc_fit = np.linalg.solve(weighted @ modes[:, used].T, weighted)

    def _disc_variances(self, pixels: Real) -> Real:
        return self._discs @ pixels**2 - (self._discs @ pixels) ** 2


def seconds_per_sky(mask: Flags, spectrum: Real, noise_rms: float, count: int) -> float:
    """On one thread, without the set-up."""
    with threadpool_limits(1):
        loop = HealpyLoop(mask, spectrum, noise_rms)
        start = time.perf_counter()
        for _ in range(count):
            loop.measure(loop.draw())
        return (time.perf_counter() - start) / count


def _low_modes(nside: int) -> Real:
    """[mode, pixel]: 1, x, y and z."""
    pixels = np.arange(12 * nside**2)
    return np.array([np.ones(pixels.size), *healpy.pix2vec(nside, pixels)])


def _area_vectors(alm: Complex, ell: int) -> Real:
    """[pair, axis]: the cross products of the multipole vectors."""
    m = np.arange(-ell, ell + 1)
    stored = alm[healpy.Alm.getidx(LARGE_ANGLE_LMAX, ell, np.abs(m))]
    coefficients = np.where(m < 0, (-1.0) ** m * stored.conj(), stored)
    roots = np.roots((np.sqrt(comb(2 * ell, ell + m)) * coefficients)[::-1])
    # The roots come in antipodal pairs.
    roots = roots[np.argsort(np.abs(roots))[:ell]]
    vectors = healpy.ang2vec(2 * np.arctan(np.abs(roots)), np.angle(roots))
    first, second = np.triu_indices(ell, 1)
    return np.cross(vectors[first], vectors[second])
