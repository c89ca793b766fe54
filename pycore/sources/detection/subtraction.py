"""Judging a candidate given stronger sources, whose own parameters are uncertain.

The evidence wanted is the mean, over their posterior, of the evidence with them subtracted. Their
mean template is subtracted exactly. What their spread about it adds follows from the overlaps
tᵀC⁻¹t′ between the posteriors' draws.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import legendre_p_all, logsumexp, softmax

from pycore.arrays import Real
from pycore.runtime import ranks
from pycore.sky import harmonics
from pycore.sky.geometry import frame_rotation
from pycore.sky.instrument import Instrument
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.grid.filters import DETECTION_LMAX
from pycore.sources.model import floor
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import template_map, template_windows
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, Draws

# Each of the candidate's own draws may cost a solve, of this accuracy in σ.
OWN_DRAWS = 64
OVERLAP_ACCURACY = 0.05
# Isotropic overlaps count what the mask hides, and can overshoot. They stand only if the shift in
# ln ρ is small, or the candidate is hopeless.
SMALL_SHIFT = 0.2
HOPELESS_LN_RATIO = -3.0


def mean_map(instrument: Instrument, model: SourceModel, sources: Sequence[Candidate]) -> Real:
    """The sum of the sources' posterior mean templates, as a map in µK."""
    rotation = frame_rotation("galactic", instrument.frame)
    alm = np.zeros(harmonics.degrees_and_orders(instrument.lmax)[0].size, complex)
    for source in sources:
        windows = _windows(model, source.draws, instrument.lmax)
        for window, direction in zip(windows / len(windows), source.draws.directions, strict=True):
            alm += harmonics.radial_alm(window * instrument.transfer, rotation @ direction)
    return harmonics.synthesise(alm, instrument.nside)


def allow_for_spread(
    sky: Resolutions, model: SourceModel, candidate: Candidate, subtracted: Sequence[Candidate]
) -> Candidate:
    """A candidate that was measured with `mean_map` subtracted, with its ln ρ and error put right.

    Every MPI rank calls it.
    """
    if not subtracted:
        return candidate
    own = Draws(*(column[:OWN_DRAWS] for column in candidate.draws))
    others = [source.draws for source in subtracted]
    overlaps = [_isotropic_overlaps(sky.observation, model, own, other) for other in others]
    shift, variance = _shift(overlaps)

    if not sky.observation.is_full_and_even:
        matters = shift > SMALL_SHIFT and candidate.ln_evidence_ratio + shift > HOPELESS_LN_RATIO
        if ranks.from_root(matters):
            shift, variance = _shift(_exact_overlaps(sky.coarse_inverse, model, own, others))
        else:
            variance += (shift / 2) ** 2

    return replace(
        candidate,
        ln_evidence_ratio=candidate.ln_evidence_ratio + shift,
        ln_evidence_ratio_error=float(np.sqrt(candidate.ln_evidence_ratio_error**2 + variance)),
    )


def _shift(overlaps: Sequence[Real]) -> tuple[float, float]:
    """The shift in ln ρ and its sampling variance, from each source's [own draw, its draw]."""
    ln_terms = [each.mean(axis=1, keepdims=True) - each for each in overlaps]
    ln_means = [logsumexp(each, axis=1, b=1 / each.shape[1]) for each in ln_terms]
    ln_factors = np.sum(ln_means, axis=0)
    shift = float(logsumexp(ln_factors, b=1 / ln_factors.size))

    own_weights = np.exp(ln_factors - shift)
    variance = own_weights.var() / own_weights.size
    for each in ln_terms:
        their_weights = own_weights @ softmax(each, axis=1) / own_weights.size
        variance += their_weights.var() * their_weights.size
    return shift, float(variance)


def _isotropic_overlaps(
    instrument: Instrument, model: SourceModel, own: Draws, other: Draws
) -> Real:
    """[own draw, other draw], with no mask and typical noise."""
    lmax = min(instrument.lmax, DETECTION_LMAX)
    own_windows = _raised_windows(instrument, model, own, lmax)
    other_windows = _raised_windows(instrument, model, other, lmax)
    weights = instrument.isotropic_weights()[: lmax + 1]
    filters = own_windows * harmonics.mode_density(lmax) * weights

    cosines = np.clip(own.directions @ other.directions.T, -1, 1)
    return np.einsum("il,kl,lik->ik", filters, other_windows, legendre_p_all(lmax, cosines)[0])


def _exact_overlaps(
    inverse: InverseCovariance, model: SourceModel, own: Draws, others: Sequence[Draws]
) -> list[Real]:
    """The same for each source, by one solve for each own draw at the resolution of `inverse`."""
    instrument = inverse.instrument
    rotation = frame_rotation("galactic", instrument.frame)
    lmax = min(instrument.lmax, DETECTION_LMAX)

    def templates(draws: Draws) -> list[tuple[Real, Real]]:
        """Each draw's window and direction."""
        windows = _raised_windows(instrument, model, draws, lmax)
        return list(zip(windows, draws.directions @ rotation.T, strict=True))

    def filtered(template: tuple[Real, Real]) -> Real:
        alm = inverse.filter(template_map(instrument, *template), accuracy=OVERLAP_ACCURACY)
        return harmonics.to_real(harmonics.truncate(alm, lmax))

    label = "Overlaps with subtracted sources"
    filters = np.array(ranks.map_tasks(filtered, templates(own), label=label))

    def overlaps(template: tuple[Real, Real]) -> Real:
        return np.einsum("in,n", filters, harmonics.to_real(harmonics.radial_alm(*template)))

    return [np.transpose([overlaps(each) for each in templates(other)]) for other in others]


def _raised_windows(instrument: Instrument, model: SourceModel, draws: Draws, lmax: int) -> Real:
    """`_windows`, with any noise floor allowed for."""
    windows = _windows(model, draws, lmax)
    return floor.gains(instrument, windows)[:, None] * windows


def _windows(model: SourceModel, draws: Draws, lmax: int) -> Real:
    """[draw, ℓ] in µK, at each draw's amplitudes."""
    sizes, index = np.unique(draws.sizes_deg, return_inverse=True)
    return np.einsum("dp,dpl->dl", draws.amplitudes, template_windows(model, sizes, lmax)[index])
