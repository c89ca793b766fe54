"""The kernels, each beside what a user would write with NumPy or healpy."""

import healpy
import numpy as np

from pycore import Observation
from pycore.arrays import Real
from pycore.runtime.threads import thread_count
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_maps
from pycore.sky.geometry import from_galactic, pixel_directions
from pycore.sky.radial_table import radial_table
from pycore.sources import bubble, texture
from pycore.sources.evidence.patch import disc_pixels
from pycore.sources.model.templates import template_windows
from pycore_kernels import patch as kernels

from .timing import best_seconds

SKY = Observation.from_arrays(np.zeros(12 * 128**2), fwhm_arcmin=60, noise_rms_uK=2)


class Covariance:
    """The lower triangle for a 22° patch at Nside 128. Tables are made beforehand, and the matrix is reused."""

    def setup_cache(self) -> dict[str, float]:
        pixels = pixel_directions(128, disc_pixels(128, from_galactic(30, 40), 22))
        count, coordinates = len(pixels), np.ascontiguousarray(pixels.T)
        table, zeros, matrix = (
            radial_table(SKY.signal_spectrum),
            np.zeros(count),
            np.zeros((count, count)),
        )
        nodes = 40_000
        values = harmonics.legendre_series(
            SKY.signal_spectrum, np.arange(nodes + 1) * np.pi / (nodes - 1)
        )
        slopes = np.diff(values)

        def by_numpy() -> None:
            for first in range(0, count, 32):  # blocks that stay in cache, of one triangle
                rows = slice(first, min(first + 32, count))
                position = np.arccos(np.clip(pixels[rows] @ coordinates[:, : rows.stop], -1, 1)) * (
                    (nodes - 1) / np.pi
                )
                index = position.astype(np.intp)
                matrix[rows, : rows.stop] = values[index] + (position - index) * slopes[index]

        def by_kernel(threads: int) -> None:
            kernels.fill_covariance(table, None, zeros, zeros, coordinates, matrix, threads)

        by_numpy()
        expected = matrix[-1].copy()
        by_kernel(1)
        np.testing.assert_allclose(matrix[-1], expected, atol=0.1)
        times = best_seconds(3, numpy=by_numpy)
        return times | best_seconds(
            30,
            one=lambda: by_kernel(1),
            two=lambda: by_kernel(2),
            ours=lambda: by_kernel(thread_count()),
        )

    def track_seconds(self, times: dict[str, float]) -> float:
        return times["ours"]

    def track_times_faster_than_numpy(self, times: dict[str, float]) -> float:
        return times["numpy"] / times["ours"]

    def track_two_threads_over_one(self, times: dict[str, float]) -> float:
        return times["one"] / times["two"]


class FilterBank:
    """All 45 filters to ℓ = 256, as Nside 128 maps in double precision."""

    def setup_cache(self) -> dict[str, float]:
        filters = np.concatenate(
            [template_windows(m, m.thresholds, 256)[:, 0] for m in (bubble(), texture())]
        )
        alm = harmonics.draw_alm(np.ones(257), np.random.default_rng(0))

        def by_healpy() -> list[Real]:
            return [healpy.alm2map(healpy.almxfl(alm, each), 128) for each in filters]

        ours = convolve_to_maps(alm, filters, 128)
        np.testing.assert_allclose(ours, by_healpy(), atol=1e-10 * np.abs(ours).max())
        return best_seconds(30, healpy=by_healpy, ours=lambda: convolve_to_maps(alm, filters, 128))

    def track_seconds(self, times: dict[str, float]) -> float:
        return times["ours"]

    def track_times_faster_than_healpy(self, times: dict[str, float]) -> float:
        return times["healpy"] / times["ours"]
