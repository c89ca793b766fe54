"""A map that was masked and then smoothed, and so fades towards the mask. The kept pixels alone show it."""

from dataclasses import replace

import healpy
import numpy as np
from scipy.special import ndtr

from pycore.arrays import Flags, Real
from pycore.errors import InputError
from pycore.sky import appearance, harmonics, windows
from pycore.sky.checks.discs import disc_within, radial_matrix, spread_centres
from pycore.sky.degrade import degrade
from pycore.sky.geometry import pixel_directions, to_galactic
from pycore.sky.observation import MIN_KEPT_PIXELS, Observation
from pycore.sky.pixels import OVERRIDE
from pycore.sky.radial_table import radial_table

# The test needs at least the first number of pixels across the beam's FWHM, and averages down to the second.
FEWEST_PIXELS_PER_BEAM, ENOUGH_PIXELS_PER_BEAM = 1.4, 2.0
DISCS = 96
# In FWHM: the radius of a disc, and how far the beam reaches beyond it.
DISC_RADIUS, BEAM_REACH = 2.0, 1.2
# Both models get white noise of this share of the CMB's rms, which covers the error of summing over pixels.
MODEL_ERROR = 0.02
# The mask that was used before smoothing is tried at the given one, and this many σ of the beam inside it.
INSET_SIGMAS = 1.0
# No one disc may decide, since it may hold a source. An ordinary sky passes the total with a chance of e⁻⁶ at most.
MOST_FROM_A_DISC, DECISIVE_LN_RATIO = 5.0, 6.0
# The widened mask keeps pixels that draw less than this share of their beam from under the old one.
ALLOWED_LEAK = 0.002
LEAST_KEPT_SHARE = 0.4
# A pixel is blank if it differs from all its neighbours by under this share of what is usual.
BLANK_CONTRAST, BLANK_SHARE = 0.02, 0.005


def clear_of_faded_edges(observation: Observation) -> Observation:
    """With a wider mask if the map fades towards it, or an InputError if that leaves too little."""
    if not _fades(observation):
        return observation
    keep = observation.mask & (_leak(observation) < ALLOWED_LEAK)
    if keep.sum() < max(LEAST_KEPT_SHARE * observation.mask.sum(), MIN_KEPT_PIXELS):
        raise InputError(
            "the map was masked and then smoothed, so it fades towards the mask, and only "
            f"{keep.sum() / observation.mask.sum():.0%} of the kept sky is clear of that. Fill the masked parts from "
            f"their surroundings before smoothing, or give the map unsmoothed. {OVERRIDE}"
        )
    return replace(
        observation,
        mask=keep,
        data=np.where(keep, observation.data, 0.0),
        noise=observation.noise.masked(keep),
    )


def require_no_blank_region(observation: Observation) -> None:
    """Such a map, given with no mask or too small a one."""
    seen = _at_the_beams_scale(observation)
    pixels = np.flatnonzero(seen.mask)
    neighbours = healpy.get_all_neighbours(seen.nside, pixels)
    inner = np.all(seen.mask[neighbours] & (neighbours >= 0), axis=0)
    if inner.sum() < MIN_KEPT_PIXELS:
        return
    pixels, neighbours = pixels[inner], neighbours[:, inner]
    values = appearance.without_dipole(seen)
    # The dipole that was fitted would put a slope on a blank region, and one that is in the map already has.
    contrast = np.minimum(
        *(np.abs(each[neighbours] - each[pixels]).max(axis=0) for each in (values, seen.data))
    )
    expected_noise = np.sqrt(seen.white_variance[pixels])
    usual = np.quantile(np.abs(values[neighbours] - values[pixels]).max(axis=0), 0.75)
    blank = (contrast < BLANK_CONTRAST * usual) & (contrast < expected_noise / 2)
    if blank.sum() > max(BLANK_SHARE * pixels.size, 8):
        lon, lat = to_galactic(
            pixel_directions(seen.nside, pixels[np.argmin(contrast)]), seen.frame
        )
        raise InputError(
            f"{blank.mean():.1%} of the kept sky is blank, as at (l, b) = ({lon:.0f}, {lat:+.0f}): the map seems to "
            f"have been masked, and then smoothed or had a dipole removed. Give that mask as sky.mask. {OVERRIDE}"
        )


def _at_the_beams_scale(observation: Observation) -> Observation:
    return degrade(observation, appearance.nside_for_beam(observation, ENOUGH_PIXELS_PER_BEAM))


def _leak(observation: Observation) -> Real:
    """The share of each pixel's beam that falls under the mask."""
    return harmonics.smooth((~observation.mask).astype(float), observation.transfer)


def _fades(observation: Observation) -> bool:
    """Whether discs along the mask's edge are far likelier to hold beam × (mask × sky) than beam × sky."""
    fwhm = np.radians(appearance.resolution_deg(observation))
    if observation.f_sky == 1 or fwhm < FEWEST_PIXELS_PER_BEAM * healpy.nside2resol(
        observation.nside
    ):
        return False
    seen = _at_the_beams_scale(observation)
    leak = _leak(seen)
    earlier_masks = seen.mask, seen.mask | (leak < ndtr(INSET_SIGMAS))
    models = _DiscModels(seen, fwhm)
    centres = spread_centres(seen.mask & (leak > 0.1), 1.5 * DISC_RADIUS * fwhm, DISCS)
    ln_ratios = np.array([models.ln_ratios(centre, earlier_masks) for centre in centres]).reshape(
        -1, 2
    )
    # Only some of the mask may date from before the smoothing, so each disc is given even odds.
    totals = np.sum(np.logaddexp(np.minimum(ln_ratios, MOST_FROM_A_DISC), 0.0) - np.log(2), axis=0)
    return bool(totals.max() > DECISIVE_LN_RATIO)


class _DiscModels:
    def __init__(self, observation: Observation, fwhm: float) -> None:
        self._seen, self._fwhm = observation, fwhm
        self._data = appearance.without_dipole(observation)
        lmax = observation.lmax
        spectrum = observation.spectrum[: lmax + 1]
        pixel = windows.pixel_window(observation.nside, lmax)
        self._smoothed = radial_table(spectrum * observation.transfer**2)
        self._unsmoothed = radial_table(spectrum * pixel**2)
        self._beam = radial_table(observation.pixel_area * observation.transfer / pixel)

    def ln_ratios(self, centre: Real, earlier_masks: tuple[Flags, ...]) -> list[float]:
        """For each mask that may have come before the smoothing, its likelihood over that of none."""
        seen = self._seen
        pixels = disc_within(seen.mask, centre, DISC_RADIUS * self._fwhm)
        directions = pixel_directions(seen.nside, pixels)
        noise = seen.white_variance[pixels] + MODEL_ERROR**2 * seen.signal_variance
        absent = noise - seen.held_variance[pixels]
        data = self._data[pixels]
        monopole_and_dipole = 10 * seen.signal_variance * (1 + directions @ directions.T)

        def ln_likelihood(signal: Real) -> float:
            """Averaged over the noise that the models have and the map lacks."""
            covariance = signal + np.diag(noise) + monopole_and_dipole
            precision = np.linalg.inv(covariance)
            chi_squared = data @ precision @ data + absent @ precision.diagonal()
            return float(-(chi_squared + np.linalg.slogdet(covariance)[1]) / 2)

        def masked_first(mask: Flags) -> Real:
            sky = pixel_directions(
                seen.nside, disc_within(mask, centre, (DISC_RADIUS + BEAM_REACH) * self._fwhm)
            )
            beam = radial_matrix(self._beam, directions, sky)
            return beam @ radial_matrix(self._unsmoothed, sky, sky) @ beam.T

        plain = ln_likelihood(radial_matrix(self._smoothed, directions, directions))
        return [ln_likelihood(masked_first(mask)) - plain for mask in earlier_masks]
