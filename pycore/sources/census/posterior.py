"""The exact posterior of a population, from one filtered sky.

    L(N̄) = Σ_n Poisson(n; N̄) Z_n,    Z_n = ⟨exp(Σ a_i q_i − ½ Σ a_i a_j G_ij)⟩ over the prior.

The strong sources are fitted, nodes are laid to resolve them, a chain counts sources on those nodes, and exact solves
correct it.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp, softmax

from pycore.arrays import Complex, Real
from pycore.sky import harmonics
from pycore.sky.geometry import frame_rotation, separation
from pycore.sources.census.chain import Draw
from pycore.sources.census.counting import Counts, count_sources
from pycore.sources.census.nodes import Nodes, lay_nodes
from pycore.sources.census.number_prior import NumberPrior
from pycore.sources.census.reweighting import Reweighting, draw_chances
from pycore.sources.census.seen_templates import Place, SeenTemplates
from pycore.sources.census.strong import StrongSources, fit_strong_sources
from pycore.sources.grid.evidence_grid import EvidenceGrid, aliasing_error
from pycore.sources.population.densities import trapezoid_weights
from pycore.sources.population.from_candidates import magnitudes
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, Census
from pycore.sources.settings import SearchSettings

# A fit is matched by a stack if a second source on it would raise the likelihood's logarithm by this much, and the
# posterior has on average this many there.
STACKED_GAIN, STACKED_COUNT = 4.5, 1.25
# A stack mixes slowly and gives no limit, so its ln B may be this many times as rough.
STACKED_SLACK = 5


def take_census(
    sky: Resolutions,
    grid: EvidenceGrid,
    filtered: Complex,
    settings: SearchSettings,
    rng: np.random.Generator,
    candidates: Sequence[Candidate] = (),
) -> Census:
    """The posterior of the grid's model, under `settings.expected_number_max` and to `settings.tolerance`.

    `filtered` is `sky.inverse.filter(pixels)`. Nothing else here depends on the data, so one `sky` and one `grid` serve
    any number of skies. It runs on one rank, and may be a task of `ranks.map_tasks`.
    """
    instrument, prior = SeenTemplates(sky, grid), NumberPrior(settings.expected_number_max)
    filtered = harmonics.truncate(filtered, sky.lmax)
    strong = fit_strong_sources(instrument, filtered)
    too_strong = _too_strong(instrument, strong)
    # The chain and the solves each get half.
    tolerance = settings.tolerance / 2 * (STACKED_SLACK if too_strong else 1)

    def attempt(anchors: Sequence[Place]) -> tuple[Nodes, Counts, Reweighting]:
        nodes = lay_nodes(instrument, filtered, strong, candidates, rng, anchors)
        counts = count_sources(nodes, prior, rng, tolerance=tolerance)
        return nodes, counts, Reweighting(instrument, filtered, nodes, counts, rng)

    nodes, counts, reweighting = attempt([])
    if anchors := reweighting.anchors():
        nodes, counts, reweighting = attempt(anchors)
    exact = reweighting.estimate(prior, tolerance=tolerance)

    chances = draw_chances(counts.draws, exact.ln_parts)
    node_error, node_limit_error = _node_errors(nodes, counts.draws, chances, prior, exact.ln_parts)
    density = prior.density(exact.ln_parts)
    if grid.model.shared_amplitude:
        density = _joint_density(nodes, counts.draws, chances, prior, exact.ln_parts)
    return Census(
        ln_bayes_factor=float(logsumexp(exact.ln_parts)),
        ln_bayes_factor_error=float(
            np.linalg.norm([counts.ln_bayes_factor_error, exact.ln_bayes_factor_error, node_error])
        ),
        upper95=prior.upper95(exact.ln_parts),
        upper95_error=float(
            np.linalg.norm([counts.upper95_error, exact.upper95_error, node_limit_error])
        ),
        stacked=any(
            _holds_a_stack(instrument, place, nodes, counts.draws, chances) for place in too_strong
        ),
        probabilities=_probabilities(instrument, nodes, counts.draws, chances, candidates),
        expected_numbers=prior.expected_numbers,
        density=density,
    )


def _node_errors(
    nodes: Nodes, draws: Sequence[Draw], chances: Real, prior: NumberPrior, ln_parts: Real
) -> tuple[float, float]:
    """In ln B and in the limit, from the grid's spacing and from sampling it.

    A node whose prior is off by a share moves ln B by that share times the mean number of sources on it.
    """
    members = np.concatenate([draw.members for draw in draws])
    occupancies = np.repeat(chances, [draw.members.size for draw in draws])
    records = nodes.records[members]
    on_grid = (records["lattice"] < 0) & nodes.are_seen(members)
    gains = np.concatenate([draw.amplitudes for draw in draws]) * (records["q"] - records["pull"])
    spacing = occupancies[on_grid] @ aliasing_error(gains[on_grid])
    sampling = (
        occupancies[on_grid]
        @ np.minimum(np.sqrt(np.abs(gains[on_grid])), 1)
        / np.sqrt(nodes.sampled)
    )
    error = float(np.hypot(spacing, sampling))
    mean_count = softmax(ln_parts) @ prior.counts
    tilted = ln_parts + error * prior.counts / max(mean_count, 1)
    return error, abs(prior.upper95(tilted) - prior.upper95(ln_parts))


def _joint_density(
    nodes: Nodes, draws: Sequence[Draw], chances: Real, prior: NumberPrior, ln_parts: Real
) -> Real:
    """[N̄, ε]. Given a draw's nodes and signs, the likelihood of ε is a Gaussian."""
    axis = magnitudes(nodes.model)
    areas = trapezoid_weights(axis) * np.ptp(axis)
    by_count = np.zeros((prior.counts.size, axis.size))
    for draw, chance in zip(draws, chances, strict=True):
        scales = axis / (abs(draw.amplitudes[0]) if draw.members.size else 1.0)
        curve = softmax(scales * draw.q - scales**2 * draw.information / 2)
        by_count[draw.members.size] += chance * curve / (curve @ areas)
    # An n too rare to have been drawn takes the curve of the nearest one that was.
    totals = by_count @ areas
    drawn, shares = np.flatnonzero(totals), softmax(ln_parts)
    used = np.flatnonzero(shares)
    nearest = drawn[np.abs(used[:, None] - drawn).argmin(axis=1)]
    return prior.densities[used].T @ (by_count[nearest] * (shares[used] / totals[nearest])[:, None])


def _too_strong(instrument: SeenTemplates, strong: StrongSources) -> list[Place]:
    """The fits that a second source would match much better than one of the prior can."""
    errors = np.sqrt(np.linalg.pinv(strong.overlaps).diagonal())  # each with the others free
    largest = instrument.model.amplitude_range[1] / errors
    excess = np.abs(strong.amplitudes) / errors - largest
    second = np.clip(excess, 0, largest)
    gains = second * (excess - second / 2)
    return [
        each.place
        for each, gain in zip(strong.templates, gains, strict=True)
        if gain > STACKED_GAIN
    ]


def _holds_a_stack(
    instrument: SeenTemplates, place: Place, nodes: Nodes, draws: Sequence[Draw], chances: Real
) -> bool:
    """Whether the posterior really puts several sources on this place, which a chance peak is too slight to pay for."""
    records = nodes.records[np.concatenate([draw.members for draw in draws])]
    significances = np.abs(np.concatenate([draw.amplitudes for draw in draws])) * np.sqrt(
        records["information"]
    )
    reach = (
        np.radians(place.size_deg) + 1 / instrument.metric(place.size_deg).per_radian
    )  # a beam may widen it
    near = separation(records["direction"], place.direction) < reach
    occupancies = np.repeat(chances, [draw.members.size for draw in draws])
    return bool(
        occupancies @ (near & (records["mobile"] > 0) & (significances > 1)) > STACKED_COUNT
    )


def _probabilities(
    instrument: SeenTemplates,
    nodes: Nodes,
    draws: Sequence[Draw],
    chances: Real,
    candidates: Sequence[Candidate],
) -> tuple[float, ...]:
    members, places = np.unique(
        np.concatenate([draw.members for draw in draws]), return_inverse=True
    )
    owners = np.repeat(np.arange(len(draws)), [draw.members.size for draw in draws])
    directions = (
        nodes.records["direction"][members]
        @ frame_rotation(instrument.observation.frame, "galactic").T
    )
    sizes = nodes.sizes_deg[nodes.records["window"][members]]
    probabilities = []
    for candidate in candidates:
        inside = np.any(
            [
                each.contains(directions, sizes)
                for each in (candidate.limits, *candidate.merged_limits)
            ],
            0,
        )
        probabilities.append(min(float(chances[np.unique(owners[inside[places]])].sum()), 1.0))
    return tuple(probabilities)
