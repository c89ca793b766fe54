"""Judging a candidate given stronger sources, whose own parameters are uncertain.

The evidence wanted is the mean, over their posterior, of the evidence with them subtracted. Their mean template is
subtracted exactly. What their spread about it adds is small, and is taken from the isotropic covariance.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import legendre_p_all, logsumexp

from pycore.arrays import Real
from pycore.sky import harmonics
from pycore.sky.geometry import frame_rotation
from pycore.sky.observation import Observation
from pycore.sources.filters import DETECTION_LMAX
from pycore.sources.models import SourceModel
from pycore.sources.results import Candidate, Draws
from pycore.sources.templates import template_windows

OWN_DRAWS = 64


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
    observation: Observation, model: SourceModel, candidate: Candidate, subtracted: Sequence[Candidate]
) -> Candidate:
    """The candidate was measured with `mean_map` subtracted."""
    if not subtracted:
        return candidate
    lmax = min(observation.lmax, DETECTION_LMAX)
    own = Draws(*(column[:OWN_DRAWS] for column in candidate.draws))
    filters = _windows(model, own, lmax) * harmonics.mode_density(lmax) * observation.isotropic_weights()[: lmax + 1]
    ln_factors, sampling_variance = np.zeros(OWN_DRAWS), 0.0
    for source in subtracted:
        legendre = legendre_p_all(lmax, np.clip(own.directions @ source.draws.directions.T, -1, 1))[0]
        overlaps = np.einsum("il,kl,lik->ik", filters, _windows(model, source.draws, lmax), legendre)
        ln_factors += logsumexp(overlaps.mean(axis=1, keepdims=True) - overlaps, axis=1, b=1 / overlaps.shape[1])
        sampling_variance += overlaps.mean(axis=0).var() / overlaps.shape[1]
    shift = float(logsumexp(ln_factors, b=1 / OWN_DRAWS))
    # Half of the shift stands for the mask's effect on it.
    error = np.sqrt(candidate.ln_evidence_ratio_error**2 + sampling_variance + (shift / 2) ** 2)
    return replace(
        candidate, ln_evidence_ratio=candidate.ln_evidence_ratio + shift, ln_evidence_ratio_error=float(error)
    )


def _windows(model: SourceModel, draws: Draws, lmax: int) -> Real:
    sizes, index = np.unique(draws.sizes_deg, return_inverse=True)
    return np.einsum("dp,dpl->dl", draws.amplitudes, template_windows(model, sizes, lmax)[index])
