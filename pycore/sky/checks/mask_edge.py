"""A map that was masked and then smoothed, and so fades towards the mask.

The kept pixels alone show it.
"""

from dataclasses import replace

import healpy
import numpy as np
from scipy.special import ndtr

from pycore.arrays import Flags, Real
from pycore.errors import InputError
from pycore.runtime.streams import stream
from pycore.sky import appearance, harmonics, windows
from pycore.sky.checks.discs import disc_within, radial_matrix, spread_centres
from pycore.sky.degrade import degrade
from pycore.sky.geometry import pixel_directions, to_galactic
from pycore.sky.instrument import Instrument
from pycore.sky.kept_pixels import MIN_KEPT_PIXELS
from pycore.sky.marginalised import marginalised_modes
from pycore.sky.observation import Observation
from pycore.sky.pixels import OVERRIDE
from pycore.sky.radial_table import radial_table

# The test needs so many pixels across the beam's FWHM,
FEWEST_PIXELS_PER_BEAM = 1.4
# and averages a finer map down to so many.
ENOUGH_PIXELS_PER_BEAM = 2.0

DISCS = 96
# A disc is centred on a pixel that draws more than this fraction of its beam from under the mask.
EDGE_LEAK = 0.1
# In the beam's FWHM.
DISC_RADIUS = 2.0
# How far the beam reaches beyond a disc, in its FWHM.
BEAM_REACH = 1.2
# The least distance between discs, in their radii.
DISC_SPACING = 1.5
# Both models get white noise of this fraction of the CMB's rms, for the error of a sum over pixels.
MODEL_ERROR = 0.02
# The monopole and dipole get this many times the CMB's variance, which leaves them almost free.
FREE_MODE_VARIANCE = 10
# The mask of before the smoothing is tried at the given one, and so many σ of the beam inside it.
INSET_SIGMAS = 1.0
# The most that one disc adds to the log likelihood ratio, since it may hold an anomaly.
MOST_FROM_A_DISC = 5.0
# An ordinary sky passes this total with a chance of e⁻⁶ at most.
DECISIVE_LN_RATIO = 6.0

# The widened mask keeps pixels that draw less than this fraction of their beam from the given one.
ALLOWED_LEAK = 0.002
# It must keep this fraction of what the given one does.
LEAST_KEPT_FRACTION = 0.4

# A pixel is blank if it differs from all its neighbours by under this fraction of the usual step,
BLANK_CONTRAST = 0.02
# and by under this fraction of the noise's rms.
BLANK_NOISE = 0.5
# The usual step is this quantile of the steps.
USUAL_QUANTILE = 0.75
# This fraction of the pixels may be blank by chance, or else this number of them.
BLANK_FRACTION = 0.005
BLANK_PIXELS = 8
# Of a finer map, so many pixels are looked at. They are random, as a stride follows meridians.
MOST_TESTED_PIXELS = 200_000


def clear_of_faded_edges(observation: Observation) -> Observation:
    """With a wider mask if the map fades towards it, or an InputError if that leaves too little."""
    if not _fades(observation):
        return observation

    keep = observation.mask & (_leak(observation) < ALLOWED_LEAK)
    kept_before = observation.mask.sum()
    if keep.sum() < max(LEAST_KEPT_FRACTION * kept_before, MIN_KEPT_PIXELS):
        raise InputError(
            "the map was masked and then smoothed, so it fades towards the mask, and only "
            f"{keep.sum() / kept_before:.0%} of the kept sky is clear of that. Fill the masked "
            "parts from their surroundings before smoothing, or give the map unsmoothed. "
            f"{OVERRIDE}"
        )
    templates = observation.templates
    return replace(
        observation,
        mask=keep,
        data=np.where(keep, observation.data, 0.0),
        noise=observation.noise.masked(keep),
        templates=templates * keep if templates.size else templates,
    )


def require_no_blank_region(observation: Observation) -> None:
    """Refuse a map that was masked and then smoothed, and comes with too small a mask or none."""
    seen = _at_the_beams_scale(observation)
    kept = np.flatnonzero(seen.mask)
    if kept.size > MOST_TESTED_PIXELS:
        kept = np.sort(stream(0, "blank regions").choice(kept, MOST_TESTED_PIXELS, replace=False))
    neighbours = healpy.get_all_neighbours(seen.nside, kept)
    is_inner = np.all(seen.mask[neighbours] & (neighbours >= 0), axis=0)
    if is_inner.sum() < MIN_KEPT_PIXELS:
        return
    pixels = kept[is_inner]
    neighbours = neighbours[:, is_inner]

    def largest_steps(values: Real) -> Real:
        return np.abs(values[neighbours] - values[pixels]).max(axis=0)

    # A blank region is flat with the dipole or without it, as the map was made.
    steps = largest_steps(appearance.without_dipole(seen))
    contrast = np.minimum(steps, largest_steps(seen.data))
    usual_step = np.quantile(steps, USUAL_QUANTILE)
    noise_rms = np.sqrt(seen.white_variance[pixels])
    blank = (contrast < BLANK_CONTRAST * usual_step) & (contrast < BLANK_NOISE * noise_rms)

    if blank.sum() > max(BLANK_FRACTION * pixels.size, BLANK_PIXELS):
        flattest = pixel_directions(seen.nside, pixels[np.argmin(contrast)])
        lon, lat = to_galactic(flattest, seen.frame)
        raise InputError(
            f"{blank.mean():.1%} of the kept sky is blank, as at (l, b) = ({lon:.0f}, {lat:+.0f}): "
            "the map seems to have been masked, and then smoothed or had a dipole removed. "
            f"Give that mask as sky.mask. {OVERRIDE}"
        )


def _at_the_beams_scale(observation: Observation) -> Observation:
    return degrade(observation, appearance.nside_for_beam(observation, ENOUGH_PIXELS_PER_BEAM))


def _leak(instrument: Instrument) -> Real:
    """The fraction of each pixel's beam that falls under the mask."""
    return harmonics.smooth((~instrument.mask).astype(float), instrument.transfer)


def _fades(observation: Observation) -> bool:
    """Whether discs on the mask's edge fit beam × (mask × sky) far better than beam × sky."""
    fwhm = np.radians(appearance.resolution_deg(observation))
    pixel_side = healpy.nside2resol(observation.nside)
    if observation.f_sky == 1 or fwhm < FEWEST_PIXELS_PER_BEAM * pixel_side:
        return False

    seen = _at_the_beams_scale(observation)
    leak = _leak(seen)
    inset_mask = seen.mask | (leak < ndtr(INSET_SIGMAS))
    earlier_masks = [seen.mask, inset_mask]
    on_edge = seen.mask & (leak > EDGE_LEAK)
    centres = spread_centres(on_edge, DISC_SPACING * DISC_RADIUS * fwhm, DISCS)

    models = _DiscModels(seen, fwhm)
    ln_ratios = np.array([models.ln_ratios(centre, earlier_masks) for centre in centres])
    capped = np.minimum(ln_ratios.reshape(-1, len(earlier_masks)), MOST_FROM_A_DISC)
    # Only some of the mask may date from before the smoothing, so each disc is given even odds.
    totals = np.sum(np.logaddexp(capped, 0.0) - np.log(2), axis=0)
    return bool(totals.max() > DECISIVE_LN_RATIO)


class _DiscModels:
    """The likelihood of a disc's pixels, with and without a mask before the smoothing."""

    def __init__(self, observation: Observation, fwhm: float) -> None:
        self._seen = observation
        self._fwhm = fwhm
        self._data = appearance.without_dipole(observation)

        spectrum = observation.spectrum[: observation.lmax + 1]
        pixel_window = windows.pixel_window(observation.nside, observation.lmax)
        self._smoothed = radial_table(observation.smooth_spectrum)
        self._correlated = radial_table(observation.correlated_spectrum)
        self._unsmoothed = radial_table(spectrum * pixel_window**2)
        self._beam = radial_table(observation.pixel_area * observation.transfer / pixel_window)

    def ln_ratios(self, centre: Real, earlier_masks: list[Flags]) -> list[float]:
        """For each mask that may have come before the smoothing, ln L less that with none."""
        seen = self._seen
        pixels = disc_within(seen.mask, centre, DISC_RADIUS * self._fwhm)
        directions = pixel_directions(seen.nside, pixels)
        data = self._data[pixels]

        noise = seen.white_variance[pixels] + MODEL_ERROR**2 * seen.signal_variance
        absent = noise - seen.held_variance[pixels]
        modes = marginalised_modes(directions)
        free_modes = FREE_MODE_VARIANCE * seen.smooth_variance * (modes.T @ modes)

        def ln_likelihood(signal: Real) -> float:
            """Averaged over the noise that the models have and the map lacks."""
            covariance = signal + np.diag(noise) + free_modes
            precision = np.linalg.inv(covariance)
            chi_squared = data @ precision @ data + absent @ precision.diagonal()
            _, ln_determinant = np.linalg.slogdet(covariance)
            return float(-(chi_squared + ln_determinant) / 2)

        def masked_first(mask: Flags) -> Real:
            """The CMB's covariance, if only what this mask keeps was smoothed."""
            in_reach = disc_within(mask, centre, (DISC_RADIUS + BEAM_REACH) * self._fwhm)
            sky = pixel_directions(seen.nside, in_reach)
            beam = radial_matrix(self._beam, directions, sky)
            return beam @ radial_matrix(self._unsmoothed, sky, sky) @ beam.T

        plain = ln_likelihood(radial_matrix(self._smoothed, directions, directions))
        correlated = radial_matrix(self._correlated, directions, directions)
        return [ln_likelihood(masked_first(mask) + correlated) - plain for mask in earlier_masks]
