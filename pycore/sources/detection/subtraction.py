"""Judging a candidate given stronger sources, whose own parameters are uncertain.

The evidence wanted is the mean, over their posterior, of the evidence with them subtracted. Their
mean template is subtracted exactly. What their spread about it adds follows from the overlaps
tᵀC⁻¹t′ between the posteriors' draws.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import legendre_p_all, logsumexp, softmax

from pycore.arrays import Complex, Real
from pycore.runtime import ranks
from pycore.sky import harmonics
from pycore.sky.geometry import frame_rotation
from pycore.sky.instrument import Instrument
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.foregrounds import Foregrounds
from pycore.sources.grid.filters import DETECTION_LMAX
from pycore.sources.model import floor
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import seen_maps, summed_alm, template_windows, with_band_limit
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, Draws

# Each of the candidate's own draws may cost a solve, of this accuracy in σ.
OWN_DRAWS = 64
OVERLAP_ACCURACY = 0.05
# Isotropic overlaps count what the mask hides, and can overshoot. They stand only if the shift in
# ln ρ is small, or the candidate is hopeless.
SMALL_SHIFT = 0.2
HOPELESS_LN_RATIO = -3.0


def mean_alm(sky: Resolutions, model: SourceModel, sources: Sequence[Candidate]) -> Complex:
    """The sum of the sources' posterior mean templates, in µK with no beam."""
    rotation = frame_rotation("galactic", sky.observation.frame)
    lmax = sky.observation.lmax

    def of_source(draws: Draws) -> Complex:
        sizes, index = np.unique(draws.sizes_deg, return_inverse=True)
        has_size = index == np.arange(sizes.size)[:, None]
        amplitudes = has_size[:, None] * draws.amplitudes.T / index.size  # [size, profile, draw]
        windows = template_windows(model, sizes, lmax).reshape(-1, lmax + 1)
        directions = draws.directions @ rotation.T
        return summed_alm(windows, amplitudes.reshape(-1, index.size), directions)

    return functools.reduce(np.add, (of_source(source.draws) for source in sources))


def allow_for_spread(
    sky: Resolutions,
    model: SourceModel,
    candidates: Sequence[Candidate],
    subtracted: Sequence[Candidate],
) -> list[Candidate]:
    """Candidates that were measured with `mean_alm` subtracted, with ln ρ and its error put right.

    Every MPI rank calls it.
    """
    if not subtracted:
        return list(candidates)
    others = [source.draws for source in subtracted]
    other_windows = [_raised_windows(sky.observation, model, each) for each in others]
    fine_losses = _ForegroundLosses(sky, sky.foregrounds_at(fine=True), others, other_windows)
    coarse_losses = _ForegroundLosses(sky, sky.foregrounds_at(fine=False), others, other_windows)

    def put_right(candidate: Candidate) -> Candidate:
        own = Draws(*(column[:OWN_DRAWS] for column in candidate.draws))
        own_windows = _raised_windows(sky.observation, model, own)
        losses = fine_losses.with_draws(own, own_windows)
        isotropic = [
            _isotropic_overlaps(sky.observation, own_windows, windows, own, other)
            for windows, other in zip(other_windows, others, strict=True)
        ]
        shift, variance = _shift(np.subtract(isotropic, losses))

        ln_ratio = candidate.ln_evidence_ratio
        if not sky.observation.is_full_and_even:
            if shift > SMALL_SHIFT and ln_ratio + shift > HOPELESS_LN_RATIO:
                exact = np.array(_exact_overlaps(sky.coarse_inverse, model, own, others))
                if sky.has_two:
                    exact += coarse_losses.with_draws(own, own_windows) - losses
                shift, variance = _shift(exact)
            else:
                variance += (shift / 2) ** 2

        error = float(np.sqrt(candidate.ln_evidence_ratio_error**2 + variance))
        return replace(candidate, ln_evidence_ratio=ln_ratio + shift, ln_evidence_ratio_error=error)

    return ranks.map_tasks(put_right, candidates, label=None)


@dataclass
class _ForegroundLosses:
    """What marginalised foregrounds take from overlaps with the subtracted sources' draws."""

    sky: Resolutions
    foregrounds: Foregrounds | None
    others: Sequence[Draws]
    other_windows: Sequence[Real]

    def with_draws(self, own: Draws, windows: Real) -> Real | float:
        """u·u′ [source, own draw, its draw]."""
        if self.foregrounds is None:
            return 0.0
        return np.einsum("if,skf->sik", self._overlaps(own, windows), self._other_overlaps)

    @functools.cached_property
    def _other_overlaps(self) -> Real:
        return np.array(list(map(self._overlaps, self.others, self.other_windows)))

    def _overlaps(self, draws: Draws, windows: Real) -> Real:
        assert self.foregrounds is not None
        rotation = frame_rotation("galactic", self.sky.observation.frame)
        return self.foregrounds.overlaps_at(windows, draws.directions @ rotation.T)


def _shift(overlaps: Real) -> tuple[float, float]:
    """The shift in ln ρ and its sampling variance, from [source, own draw, its draw]."""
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
    instrument: Instrument, own_windows: Real, other_windows: Real, own: Draws, other: Draws
) -> Real:
    """[own draw, other draw], with no mask and typical noise."""
    lmax = own_windows.shape[1] - 1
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

    def blocks(draws: Draws) -> Iterator[Complex]:
        """The draws' coefficients [draw, coefficient], a few at a time."""
        windows = _raised_windows(instrument, model, draws)
        directions = draws.directions @ rotation.T
        for block in ranks.batches(range(len(windows)), inverse.block_length):
            yield np.array(list(map(harmonics.radial_alm, windows[block], directions[block])))

    def filtered(alms: Complex) -> Real:
        found = inverse.filter(seen_maps(instrument, alms), accuracy=OVERLAP_ACCURACY)
        return _as_real(with_band_limit(found, harmonics.band_limit(alms[0])))

    filters = np.vstack([filtered(alms) for alms in blocks(own)])
    return [
        np.hstack([np.einsum("in,kn->ik", filters, _as_real(alms)) for alms in blocks(other)])
        for other in others
    ]


def _as_real(alms: Complex) -> Real:
    return np.array([harmonics.to_real(alm) for alm in alms])


def _raised_windows(instrument: Instrument, model: SourceModel, draws: Draws) -> Real:
    """[draw, ℓ] in µK, at each draw's amplitudes and with any noise floor allowed for."""
    sizes, index = np.unique(draws.sizes_deg, return_inverse=True)
    by_size = template_windows(model, sizes, min(instrument.lmax, DETECTION_LMAX))
    windows = np.einsum("dp,dpl->dl", draws.amplitudes, by_size[index])
    return floor.gains(instrument, windows)[:, None] * windows
