"""Matched filters, and significance maps of unit variance (Feeney et al. 2013, section IV)."""

from collections.abc import Sequence
from dataclasses import dataclass

import healpy
import numpy as np
from numpy.typing import NDArray

from pycore.arrays import Complex, Real
from pycore.runtime import ranks
from pycore.runtime.checkpoint import remembered
from pycore.runtime.streams import stream
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_maps
from pycore.sky.inverse_covariance import InverseCovariance
from pycore.sky.observation import Observation
from pycore.sources.models import SourceModel
from pycore.sources.templates import isotropic_information, template_windows

DETECTION_LMAX = 256
SKIES_PER_TASK = 8
# The rms error over a null sky's modes. The largest scales converge last: at 0.01 their variance is 5% off.
NULL_ACCURACY = 0.001


@dataclass(frozen=True, eq=False)
class FilterBank:
    model: SourceModel
    observation: Observation
    sizes_deg: Real
    windows: Real
    """[size, ℓ], scaled to F = 1 with no mask and typical noise."""
    nside: int
    """Of the significance maps."""
    variance: NDArray[np.float32]
    """[size, pixel]: F, which is the variance of the filtered sky."""
    unmasked_variance: NDArray[np.float32]
    """[size]: F with no mask, at the 90th percentile of the noise. The mask's toll is judged against it."""

    def significance(self, filtered: Complex) -> Real:
        """[size, pixel], from InverseCovariance.filter, in the observation's frame."""
        maps = convolve_to_maps(harmonics.truncate(filtered, self.windows.shape[1] - 1), self.windows, self.nside)
        maps /= np.sqrt(self.variance)
        return maps

    def correlation(self, first: int, second: int, angle: float) -> float:
        """Between two filters' significances at an angle, with no mask."""
        weights = self.observation.isotropic_weights()[: self.windows.shape[1]]
        return float(
            harmonics.legendre_series(self.windows[first] * self.windows[second] * weights, np.array([angle]))[0]
        )


def build_filter_banks(
    inverse: InverseCovariance, models: Sequence[SourceModel], *, skies: int, seed: int
) -> list[FilterBank]:
    observation = inverse.observation
    lmax = min(observation.lmax, DETECTION_LMAX)
    nside = max(2 ** int(np.ceil(np.log2(lmax / 2))), 32)
    sizes = [np.array(sorted(model.thresholds), float) for model in models]
    windows = np.concatenate([template_windows(m, s, lmax)[:, :1] for m, s in zip(models, sizes, strict=True)])
    windows /= np.sqrt(isotropic_information(windows, observation.isotropic_weights()))

    def information(variance: float) -> NDArray[np.float32]:
        return isotropic_information(windows, observation.isotropic_weights(variance))[:, 0, 0].astype(np.float32)

    variances = observation.white_variance[observation.mask]
    shares = _simulate_shares(inverse, windows[:, 0], np.concatenate(sizes), nside, skies=skies, seed=seed)
    variance = shares * information(variances.min())[:, None]
    cuts = np.cumsum([each.size for each in sizes])[:-1]
    parts = (np.split(array, cuts) for array in (windows[:, 0], variance, information(np.quantile(variances, 0.9))))
    return [
        FilterBank(model, observation, model_sizes, model_windows, nside, model_variance, unmasked)
        for model, model_sizes, model_windows, model_variance, unmasked in zip(models, sizes, *parts, strict=True)
    ]


def _simulate_shares(
    inverse: InverseCovariance, windows: Real, sizes_deg: Real, nside: int, *, skies: int, seed: int
) -> NDArray[np.float32]:
    """F over its value for a better experiment, with no mask and the lowest noise everywhere.

    Each sky is seen by both. The better one's q is ours plus an independent remainder r, so the share is
    ⟨q²⟩/(⟨q²⟩ + ⟨r²⟩), whose error falls to nothing away from the mask.
    """
    observation, lmax = inverse.observation, windows.shape[1] - 1
    # The share varies on the scale of the source, so large filters need few pixels.
    wanted = 2 ** np.ceil(np.log2(4 * np.degrees(healpy.nside2resol(1)) / sizes_deg))
    grids = np.clip(wanted, 16, nside).astype(int)
    groups = {int(grid): windows[grids == grid] for grid in np.unique(grids)}

    def sums_of_squares(indices: range) -> dict[int, NDArray[np.float32]]:
        sums = {grid: np.zeros((2, len(group), 12 * grid**2)) for grid, group in groups.items()}
        for index in indices:
            for part, alm in enumerate(_paired_null_sky(inverse, lmax, stream(seed, "filter variance", index))):
                for grid, group in groups.items():
                    maps = convolve_to_maps(alm, group, grid)
                    sums[grid][part] += np.square(maps, out=maps)
        return {grid: total.astype(np.float32) for grid, total in sums.items()}

    if observation.is_isotropic:
        skies = SKIES_PER_TASK  # the share is the same everywhere, so pixels can stand in for skies
    tasks = [range(first, min(first + SKIES_PER_TASK, skies)) for first in range(0, skies, SKIES_PER_TASK)]
    partial_sums = ranks.map_tasks(
        lambda indices: remembered(f"variance-{indices.start}", lambda: sums_of_squares(indices)),
        tasks,
        label="Batches of null skies for the filters' variance",
    )

    shares = np.empty((len(windows), 12 * nside**2), np.float32)
    angles = healpy.pix2ang(nside, np.arange(12 * nside**2))
    for grid in groups:
        total = np.sum([sums[grid] for sums in partial_sums], axis=0)
        if observation.is_isotropic:
            total[:] = total.mean(axis=2, keepdims=True)
        coarse = total[0] / total.sum(axis=0)
        if grid < nside:
            pixels, weights = healpy.get_interp_weights(grid, *angles)
            coarse = np.array([np.sum(share[pixels] * weights, axis=0) for share in coarse])
        shares[grids == grid] = coarse
    return np.maximum(shares, np.finfo(np.float32).tiny)


def _paired_null_sky(inverse: InverseCovariance, lmax: int, rng: np.random.Generator) -> tuple[Complex, Complex]:
    """Our filtered sky, and what the better experiment's adds to it."""
    observation = inverse.observation
    variance = np.where(observation.mask, observation.white_variance, observation.white_variance.min())
    signal = harmonics.draw_alm(observation.signal_spectrum, rng)
    noise = np.sqrt(variance) * rng.standard_normal(variance.size)
    # The better experiment's noise: the part of ours that it shares, topped up with a fresh draw.
    shared = variance.min() / variance
    least_noise = shared * noise + np.sqrt(variance.min() * (1 - shared)) * rng.standard_normal(variance.size)

    ours = filter_null_sky(inverse, harmonics.synthesise(signal, observation.nside) + noise)
    seen = harmonics.truncate(signal, lmax) + observation.pixel_area * harmonics.synthesise_adjoint(least_noise, lmax)
    total = observation.signal_spectrum + variance.min() * observation.pixel_area
    better = harmonics.scale(seen, observation.transfer / total * (np.arange(total.size) >= 2))
    ours = harmonics.truncate(ours, lmax)
    return ours, better - ours


def filter_null_sky(inverse: InverseCovariance, pixels: Real) -> Complex:
    return inverse.filter(pixels, accuracy=NULL_ACCURACY * np.sqrt(inverse.observation.mask.sum()))
