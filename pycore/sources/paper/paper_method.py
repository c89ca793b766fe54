"""The paper's method: q and F both come from one patch, smoothed and degraded to fit in memory (section V)."""

from dataclasses import dataclass

import numpy as np

from pycore.arrays import Complex, Indices, Real
from pycore.errors import InputError
from pycore.sky import harmonics, windows
from pycore.sky.averaging import child_pixels
from pycore.sky.geometry import pixel_directions
from pycore.sky.observation import Observation
from pycore.sources.evidence.correction import Information
from pycore.sources.evidence.likelihood import BandLikelihood, Share, share_nodes
from pycore.sources.evidence.patch import MIN_PIXELS, Patch, covariance_bytes, disc_pixels
from pycore.sources.model import floor
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import isotropic_information, template_windows
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import PatchShape

REGULARISING_VARIANCE = 2.0


def smoothing_fwhm_arcmin(nside: int) -> float:
    """Eq. 38: the Gaussian falls to 1% at ℓ = 2 Nside."""
    return 60 * float(
        np.degrees(np.sqrt(8 * np.log(2) * np.log(100) / (2 * nside * (2 * nside + 1))))
    )


def fill_mask(observation: Observation, filtered: Complex) -> Real:
    """The data less their monopole and dipole, with the CMB's expected value given the kept pixels under the mask."""
    alm = harmonics.scale(
        filtered, observation.spectrum[: observation.lmax + 1] * observation.transfer
    )
    expected, kept = harmonics.synthesise(alm, observation.nside), np.flatnonzero(observation.mask)
    modes = np.c_[np.ones(kept.size), pixel_directions(observation.nside, kept)]
    weights, residual = (
        observation.white_variance[kept] ** -0.5,
        (observation.data - expected)[kept],
    )
    expected[kept] += (
        residual - modes @ np.linalg.lstsq(modes * weights[:, None], residual * weights)[0]
    )
    return expected


def choose_pixels(
    observation: Observation, centre: Real, radius_deg: float, patch_bytes: float
) -> tuple[int, Indices]:
    """Eqs. 36 and 37, then a count at that resolution. A pixel that is more than half masked is dropped."""

    def kept_at(nside: int) -> Indices:
        pixels = disc_pixels(nside, centre, radius_deg)
        return pixels[
            observation.mask[child_pixels(observation.nside, nside)][pixels].mean(axis=1) >= 0.5
        ]

    excess = covariance_bytes(max(kept_at(observation.nside).size, 1)) / patch_bytes
    nside = max(observation.nside // 2 ** max(0, int(np.ceil(np.log(excess) / np.log(16)))), 1)
    while covariance_bytes((pixels := kept_at(nside)).size) > patch_bytes:
        nside //= 2
    if pixels.size < MIN_PIXELS:
        raise InputError(
            f"a patch of radius {radius_deg:g} deg holds only {pixels.size} unmasked pixels"
        )
    return nside, pixels


@dataclass(frozen=True)
class PaperPatch:
    patch: Patch
    data: Real
    nside: int
    pixels: Indices
    isotropic_weights: Real
    """As Observation.isotropic_weights, at this resolution."""


def make_patch(
    observation: Observation, filtered: Complex, nside: int, pixels: Indices
) -> PaperPatch:
    if nside == observation.nside:
        variance = observation.white_variance[pixels]
        weights = observation.isotropic_weights(float(np.median(variance)))
        return PaperPatch(
            Patch.of(observation, pixels, variance),
            observation.data[pixels],
            nside,
            pixels,
            weights,
        )

    lmax = min(4 * nside, observation.lmax)
    window = windows.gaussian_beam(smoothing_fwhm_arcmin(nside), lmax) * windows.pixel_window(
        nside, lmax
    )

    def degraded(values: Real) -> Real:
        return harmonics.synthesise(
            harmonics.scale(harmonics.analyse(values, lmax), window), nside
        )[pixels]

    noise_rms = np.sqrt(
        np.where(observation.mask, observation.white_variance, observation.typical_white_variance)
    )
    # Smoothing rings where the noise has a sharp peak.
    noise_scale = np.maximum(degraded(noise_rms), noise_rms.min())
    transfer, noise_spectrum = (
        observation.transfer[: lmax + 1] * window,
        observation.pixel_area * window**2,
    )
    patch = Patch(
        pixel_directions(nside, pixels),
        transfer=transfer,
        spectrum=observation.spectrum,
        variance=np.full(pixels.size, REGULARISING_VARIANCE),
        noise_spectrum=noise_spectrum,
        noise_scale=noise_scale,
    )
    noise = np.median(noise_scale) ** 2 * noise_spectrum + REGULARISING_VARIANCE * np.pi / (
        3 * nside**2
    )
    weights = transfer**2 / (observation.spectrum[: lmax + 1] * transfer**2 + noise)
    weights[:2] = 0.0
    return PaperPatch(patch, degraded(fill_mask(observation, filtered)), nside, pixels, weights)


class PaperMethod:
    """The likelihood of one candidate. `observation` holds the data that `filtered` was made from."""

    def __init__(
        self,
        sky: Resolutions,
        observation: Observation,
        filtered: Complex,
        model: SourceModel,
        limits: Limits,
        *,
        patch_bytes: float,
        radius_deg: float | None = None,
    ) -> None:
        self.model, self.centre = model, limits.centre(observation.frame)
        usual_radius = (
            limits.radius_deg + model.footprint_deg(limits.size_max_deg) + limits.size_max_deg / 2
        )
        radius_deg = min(
            radius_deg or max(usual_radius, np.degrees(3 * np.sqrt(observation.pixel_area))), 180.0
        )
        self.made = make_patch(
            observation, filtered, *choose_pixels(observation, self.centre, radius_deg, patch_bytes)
        )
        self.patches = [PatchShape(self.made.nside, float(radius_deg), self.made.pixels.size)]
        self.information_levels: list[Information] = [self._information]
        self._observation = observation
        self._lmax = min(self.made.patch.transfer.size - 1, sky.lmax)
        weighted = np.zeros(12 * self.made.nside**2)
        weighted[self.made.pixels] = self.made.patch.solve(self.made.data)
        alm = harmonics.scale(
            harmonics.synthesise_adjoint(weighted, self._lmax), self.made.patch.transfer
        )
        self._centred_alm = harmonics.centre_on(alm, self.centre)

    def bands(self, limits: Limits) -> list[BandLikelihood]:
        return [self._band(band) for band in limits.bands()]

    def _information(self, size_deg: float, direction: Real, accuracy: float) -> tuple[Real, Real]:
        windows = template_windows(self.model, [size_deg], self._lmax)
        information = self.made.patch.information(windows, direction[None])[0, 0]
        gain = floor.gain_matrices(self._observation, windows[0])
        return floor.raised_information(gain, information), np.eye(len(gain))

    def _band(self, band: Limits) -> BandLikelihood:
        nodes = share_nodes(band)
        templates = template_windows(self.model, nodes.sizes_deg, self._lmax)
        information = self.made.patch.information(templates, nodes.centres(self.centre))
        share = Share(
            nodes,
            information,
            isotropic_information(templates, self.made.isotropic_weights)[:, None],
        )
        return BandLikelihood(
            self.model,
            band,
            self._centred_alm,
            self.made.isotropic_weights,
            share,
            self._observation,
        )
