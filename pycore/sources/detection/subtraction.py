"""Judging a candidate given stronger sources, whose own parameters are uncertain.

The evidence wanted is the mean, over their posterior, of the evidence with them subtracted. Their mean template is
subtracted exactly. What their spread about it adds follows from the overlaps tᵀC⁻¹t′ between the posteriors' draws.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import legendre_p_all, logsumexp, softmax

from pycore.arrays import Real
from pycore.runtime import ranks
from pycore.sky import harmonics
from pycore.sky.geometry import frame_rotation
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.grid.filters import DETECTION_LMAX
from pycore.sources.model import floor
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import template_map, template_windows
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, Draws

OWN_DRAWS = 64
# Isotropic overlaps count what the mask hides, and can overshoot. They stand for a small shift or a hopeless candidate.
SMALL_SHIFT, HOPELESS_LN_RATIO = 0.2, -3.0


def mean_map(observation: Observation, model: SourceModel, sources: Sequence[Candidate]) -> Real:
    """The sum of the sources' posterior mean templates."""
    rotation = frame_rotation("galactic", observation.frame)
    alm = np.zeros(harmonics.degrees_and_orders(observation.lmax)[0].size, complex)
    for source in sources:
        windows = _windows(model, source.draws, observation.lmax)
        for window, direction in zip(windows / len(windows), source.draws.directions, strict=True):
            alm += harmonics.radial_alm(window * observation.transfer, rotation @ direction)
    return harmonics.synthesise(alm, observation.nside)


def allow_for_spread(
    sky: Resolutions, model: SourceModel, candidate: Candidate, subtracted: Sequence[Candidate]
) -> Candidate:
    """The candidate was measured with `mean_map` subtracted. Under MPI every rank calls it."""
    if not subtracted:
        return candidate
    own, others = (
        Draws(*(column[:OWN_DRAWS] for column in candidate.draws)),
        [each.draws for each in subtracted],
    )
    shift, variance = _shift(
        [_isotropic_overlaps(sky.observation, model, own, other) for other in others]
    )
    if not sky.observation.is_full_and_even:
        if ranks.from_root(
            shift > SMALL_SHIFT and candidate.ln_evidence_ratio + shift > HOPELESS_LN_RATIO
        ):
            shift, variance = _shift(_exact_overlaps(sky.coarse_inverse, model, own, others))
        else:
            variance += (shift / 2) ** 2
    error = np.sqrt(candidate.ln_evidence_ratio_error**2 + variance)
    return replace(
        candidate,
        ln_evidence_ratio=candidate.ln_evidence_ratio + shift,
        ln_evidence_ratio_error=float(error),
    )


def _shift(overlaps: Sequence[Real]) -> tuple[float, float]:
    """The shift in ln ρ and its sampling variance, from each source's overlaps [own draw, its draw]."""
    terms = [each.mean(axis=1, keepdims=True) - each for each in overlaps]
    ln_factors = np.sum([logsumexp(each, axis=1, b=1 / each.shape[1]) for each in terms], axis=0)
    shift = float(logsumexp(ln_factors, b=1 / ln_factors.size))
    shares = np.exp(ln_factors - shift)
    variance = shares.var() / shares.size
    for each in terms:
        by_draw = shares @ softmax(each, axis=1) / shares.size
        variance += by_draw.var() * by_draw.size
    return shift, float(variance)


def _isotropic_overlaps(
    observation: Observation, model: SourceModel, own: Draws, other: Draws
) -> Real:
    lmax = min(observation.lmax, DETECTION_LMAX)
    filters = (
        _seen_windows(observation, model, own, lmax)
        * harmonics.mode_density(lmax)
        * observation.isotropic_weights()[: lmax + 1]
    )
    legendre = legendre_p_all(lmax, np.clip(own.directions @ other.directions.T, -1, 1))[0]
    return np.einsum(
        "il,kl,lik->ik", filters, _seen_windows(observation, model, other, lmax), legendre
    )


def _exact_overlaps(
    inverse: InverseCovariance, model: SourceModel, own: Draws, others: Sequence[Draws]
) -> list[Real]:
    """One solve for each of the candidate's draws, at the resolution of `inverse`."""
    seen, rotation = inverse.instrument, frame_rotation("galactic", inverse.instrument.frame)
    lmax = min(seen.lmax, DETECTION_LMAX)

    def placed(draws: Draws) -> list[tuple[Real, Real]]:
        return list(
            zip(_seen_windows(seen, model, draws, lmax), draws.directions @ rotation.T, strict=True)
        )

    def filtered(template: tuple[Real, Real]) -> Real:
        return harmonics.to_real(
            harmonics.truncate(inverse.filter(template_map(seen, *template), accuracy=0.05), lmax)
        )

    filters = np.array(
        ranks.map_tasks(filtered, placed(own), label="Overlaps with subtracted sources")
    )
    return [
        np.transpose(
            [
                np.einsum("in,n", filters, harmonics.to_real(harmonics.radial_alm(*at)))
                for at in placed(other)
            ]
        )
        for other in others
    ]


def _seen_windows(observation: Observation, model: SourceModel, draws: Draws, lmax: int) -> Real:
    """As overlaps need them, with any noise floor allowed for."""
    windows = _windows(model, draws, lmax)
    return floor.gains(observation, windows)[:, None] * windows


def _windows(model: SourceModel, draws: Draws, lmax: int) -> Real:
    sizes, index = np.unique(draws.sizes_deg, return_inverse=True)
    return np.einsum("dp,dpl->dl", draws.amplitudes, template_windows(model, sizes, lmax)[index])
