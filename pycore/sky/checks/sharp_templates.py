"""Templates that are sharper than the map's beam.

A smoothed map is nearly empty past its beam. A template with detail there is fitted to that detail
alone, with a tiny error. If the map holds the foreground smoothed, the fit is zero, and the
foreground stays.
"""

from collections.abc import Iterator

import numpy as np

from pycore.errors import InputError
from pycore.sky import harmonics
from pycore.sky.cleaning import as_fitted
from pycore.sky.instrument import Instrument
from pycore.sky.observation import Observation
from pycore.sky.pixels import OVERRIDE
from pycore.sky.template_fit import fit_templates

# Templates are tested if the beam falls below this within the modelled multipoles.
TESTED_BEAM = 0.7
# The map is refused if the template's smoothed self is left in it at so many σ,
REFUSED_SIGMAS = 6.0
# and is in doubt at so many.
DOUBTED_SIGMAS = 3.5
# Whatever the map holds, a template is sharp if white noise makes this share of its amplitude's
# variance,
SHARP_SHARE = 0.65
# and the CMB is still above the white noise where the beam has fallen to this.
BEAM_END = 0.4
# Of a significance, in σ.
ACCURACY = 0.1
# A smoothed template is divided by the smoothed mask, but never by less than this.
LEAST_COVERAGE = 1e-3
SMOOTH_IT = "give the template as the map holds it, smoothed to the map's beam"


def doubts_of_sharp_templates(observation: Observation) -> list[str]:
    """A sentence for each such template.

    Raises
    ------
    InputError
        If the map holds its smoothed self, and `check_power` is set.
    """
    if not observation.template_names:
        return []
    seen = as_fitted(observation)
    if seen.beam[: seen.lmax + 1].min() > TESTED_BEAM:
        return []

    fit = fit_templates(seen)
    white_variance = np.where(seen.mask, seen.white_variance, 0.0)
    white_shares = fit.weights**2 @ white_variance / fit.covariance.diagonal()

    doubts = []
    for name, white_share, left in zip(
        seen.template_names, white_shares, _smoothed_left(seen), strict=True
    ):
        if left > REFUSED_SIGMAS and seen.check_power:
            raise InputError(
                f"the template {name!r} is sharper than the map, which still holds its smoothed "
                f"self at {left:.0f} sigma after the fit: {SMOOTH_IT}. {OVERRIDE}"
            )
        is_sharp = white_share > SHARP_SHARE and _is_ended_by_beam(seen)
        if is_sharp or left > DOUBTED_SIGMAS:
            doubts.append(
                f"The template {name!r} seems sharper than the beam, and its amplitude rests on "
                f"that detail. If the map lacks it, the foreground is not removed: {SMOOTH_IT}."
            )
    return doubts


def _is_ended_by_beam(instrument: Instrument) -> bool:
    white_power = instrument.typical_white_variance * instrument.pixel_area
    above_noise = instrument.signal_spectrum > white_power
    return bool(np.any(above_noise & (instrument.beam[: instrument.lmax + 1] < BEAM_END)))


def _smoothed_left(observation: Observation) -> Iterator[float]:
    """How much of each template's smoothed self the map holds beside the fit, in σ."""
    beam = observation.beam[: observation.lmax + 1]
    coverage = np.maximum(harmonics.smooth(observation.mask.astype(float), beam), LEAST_COVERAGE)
    inverse = observation.workspace.inverse
    for template in observation.templates:
        smoothed = harmonics.smooth(template, beam) / coverage
        weighted, information = inverse.solve_for_norm(smoothed, accuracy=ACCURACY)
        yield float(abs(weighted @ observation.data) / np.sqrt(information))
