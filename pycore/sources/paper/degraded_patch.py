"""A patch of the map, smoothed and degraded to fit in memory (Feeney et al. 2013, section V)."""

from dataclasses import dataclass

import numpy as np

from pycore.arrays import Complex, Indices, Real
from pycore.errors import InputError
from pycore.sky import harmonics, windows
from pycore.sky.averaging import child_pixels
from pycore.sky.geometry import disc_pixels, pixel_directions
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import DipoleFit
from pycore.sky.observation import Observation
from pycore.sky.radial_table import radial_table
from pycore.sources.evidence.patch import MIN_PIXELS, Patch, covariance_bytes

# In µK². It is added to the diagonal of a smoothed patch's covariance.
REGULARISING_VARIANCE = 2.0
# A coarse pixel is kept if this fraction of it was.
LEAST_KEPT_FRACTION = 0.5
# The smoothing leaves nothing past so many times Nside.
LMAX_PER_NSIDE = 4
# A filtered sky is divided by its transfer only above this, which is far from underflow.
SMALLEST_TRANSFER = 1e-100


@dataclass(frozen=True, kw_only=True)
class DegradedPatch:
    """Some pixels at `nside`, their data in µK, and their covariance.

    Attributes
    ----------
    foregrounds : ndarray
        [foreground, pixel]: the marginalised templates that reach it, degraded as the data are.
    isotropic_weights : ndarray
        As `Instrument.isotropic_weights`, at this resolution.
    """

    patch: Patch
    data: Real
    foregrounds: Real
    nside: int
    pixels: Indices
    isotropic_weights: Real


def smoothing_fwhm_arcmin(nside: int) -> float:
    """The width at which a Gaussian falls to 1% at ℓ = 2 Nside (Feeney et al. 2013, eq. 38)."""
    lmax = 2 * nside
    fwhm = np.sqrt(8 * np.log(2) * np.log(100) / (lmax * (lmax + 1)))
    return 60 * float(np.degrees(fwhm))


def fill_mask(observation: Observation, filtered: Complex) -> Real:
    """The map in µK less its monopole and dipole, with its expected value under the mask.

    That is of the CMB and any correlated noise, as far in ℓ as `filtered` shows them.
    """
    transfer = observation.transfer
    window = observation.spectrum[: observation.lmax + 1] * transfer
    is_shown = np.abs(transfer) > SMALLEST_TRANSFER
    window[is_shown] += observation.correlated_spectrum[is_shown] / transfer[is_shown]
    expected = harmonics.synthesise(harmonics.scale(filtered, window), observation.nside)
    return expected + _kept_without_dipole(observation, observation.data - expected)


def _kept_without_dipole(instrument: Instrument, pixels: Real) -> Real:
    fit = DipoleFit(instrument.nside, weights=1 / instrument.white_variance)
    return np.where(instrument.mask, fit.removed(pixels), 0.0)


def _reaching(foregrounds: list[Real], count: int) -> Real:
    """[foreground, pixel], without those that are zero in all `count` pixels."""
    return np.reshape([each for each in foregrounds if each.any()], (-1, count))


def choose_pixels(
    instrument: Instrument, centre: Real, radius_deg: float, patch_bytes: float
) -> tuple[int, Indices]:
    """The finest Nside at which a disc's covariance fits, and its kept pixels there.

    Feeney et al. 2013, eqs. 36 and 37, give a first Nside, which a count of the pixels may lower.
    """

    def kept_at(nside: int) -> Indices:
        pixels = disc_pixels(nside, centre, radius_deg)
        children_kept = instrument.mask[child_pixels(instrument.nside, nside)][pixels]
        return pixels[children_kept.mean(axis=1) >= LEAST_KEPT_FRACTION]

    excess = covariance_bytes(max(kept_at(instrument.nside).size, 1)) / patch_bytes
    halvings = max(0, int(np.ceil(np.log(excess) / np.log(16))))
    nside = max(instrument.nside // 2**halvings, 1)
    pixels = kept_at(nside)
    while covariance_bytes(pixels.size) > patch_bytes:
        nside //= 2
        pixels = kept_at(nside)

    if pixels.size < MIN_PIXELS:
        raise InputError(
            f"a patch of radius {radius_deg:g} deg holds only {pixels.size} unmasked pixels"
        )
    return nside, pixels


def make_patch(
    observation: Observation, filtered: Complex, nside: int, pixels: Indices
) -> DegradedPatch:
    """These pixels at `nside`. `filtered` is the observation's transfer × Yᵀ C⁻¹d."""
    if nside < observation.nside:
        return _smoothed_patch(observation, filtered, nside, pixels)

    variance = observation.white_variance[pixels]
    return DegradedPatch(
        patch=Patch.of(observation, pixels, variance),
        data=observation.data[pixels],
        foregrounds=_reaching([each[pixels] for each in observation.templates], pixels.size),
        nside=nside,
        pixels=pixels,
        isotropic_weights=observation.isotropic_weights(float(np.median(variance))),
    )


def _smoothed_patch(
    observation: Observation, filtered: Complex, nside: int, pixels: Indices
) -> DegradedPatch:
    """With the signal of Feeney et al. 2013, eq. 40, and the noise of their eq. 44."""
    lmax = min(LMAX_PER_NSIDE * nside, observation.lmax)
    gaussian = windows.gaussian_beam(smoothing_fwhm_arcmin(nside), lmax)
    smoothing = gaussian * windows.pixel_window(nside, lmax)

    def degraded(values: Real) -> Real:
        alm = harmonics.scale(harmonics.analyse(values, lmax), smoothing)
        return harmonics.synthesise(alm, nside)[pixels]

    typical = observation.typical_white_variance
    noise_rms = np.sqrt(np.where(observation.mask, observation.white_variance, typical))
    # Smoothing rings where the noise has a sharp peak.
    noise_scale = np.maximum(degraded(noise_rms), noise_rms.min())
    noise_spectrum = observation.pixel_area * smoothing**2
    transfer = observation.transfer[: lmax + 1] * smoothing
    smooth_spectrum = observation.spectrum[: lmax + 1] * transfer**2
    smooth_spectrum += observation.correlated_spectrum[: lmax + 1] * smoothing**2
    patch = Patch(
        pixel_directions(nside, pixels),
        transfer=transfer,
        signal_table=radial_table(smooth_spectrum),
        variance=np.full(pixels.size, REGULARISING_VARIANCE),
        noise_spectrum=noise_spectrum,
        noise_scale=noise_scale,
    )

    regularising_power = REGULARISING_VARIANCE * np.pi / (3 * nside**2)
    noise_power = np.median(noise_scale) ** 2 * noise_spectrum + regularising_power
    weights = transfer**2 / (smooth_spectrum + noise_power)
    weights[:2] = 0.0
    foregrounds = [
        degraded(_kept_without_dipole(observation, template)) for template in observation.templates
    ]
    return DegradedPatch(
        patch=patch,
        data=degraded(fill_mask(observation, filtered)),
        foregrounds=_reaching(foregrounds, pixels.size),
        nside=nside,
        pixels=pixels,
        isotropic_weights=weights,
    )
