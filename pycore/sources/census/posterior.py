"""The exact posterior of a population, from one filtered sky (Feeney et al. 2013, eqs. 5 to 7).

The likelihood of the expected number of sources N̄, over that of a sky with none, is::

    L(N̄) = Σ_n Poisson(n; N̄) Z_n,    Z_n = ⟨exp(Σ a_i q_i − ½ Σ a_i a_j G_ij)⟩

The mean is over the prior of the n sources' amplitudes a, centres and sizes. The strong sources are
fitted (`strong`), nodes are laid to resolve them (`layout`), a chain counts sources on those nodes
(`counting`), and exact solves correct it (`reweighting`).
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Complex
from pycore.errors import ConvergenceError
from pycore.runtime import ranks
from pycore.sky import harmonics
from pycore.sources.census.counting import Counts, Estimate, count_sources
from pycore.sources.census.layout import lay_nodes
from pycore.sources.census.nodes import Nodes
from pycore.sources.census.number_prior import NumberPrior
from pycore.sources.census.reweighting import Reweighting
from pycore.sources.census.seen_templates import Place, SeenTemplates
from pycore.sources.census.strong import StrongSources, fit_strong_sources
from pycore.sources.census.weighted_draws import WeightedDraws
from pycore.sources.grid.evidence_grid import EvidenceGrid, lay_out
from pycore.sources.grid.shares import for_fine_sky
from pycore.sources.model.models import SourceModel
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, Census
from pycore.sources.settings import SearchSettings

# A fit may need a stack if a second source on it would raise ln L by this much, which is 3σ.
STACKED_LN_RISE = 4.5
# A stack mixes slowly and gives no limit, so its ln B may be this many times as rough.
STACKED_SLACK = 5
# The chain takes away so many strong sources by itself, if they lower χ² by no more than this.
MOST_REMOVABLE_FITS = 4
MOST_REMOVABLE_CHI_SQUARED = 600


def take_census(
    sky: Resolutions,
    grid: EvidenceGrid,
    filtered: Complex,
    settings: SearchSettings,
    rng: np.random.Generator,
    candidates: Sequence[Candidate] = (),
) -> Census:
    """The posterior of a population, with every source counted, seen or not.

    It sums the likelihood of Feeney et al. 2013, eq. 5, over any number of sources. Only
    `filtered` and `candidates` depend on the map, so one `sky` and one `grid` serve any number of
    skies of one instrument. It runs on one MPI rank, so each rank may take skies of its own.

    Parameters
    ----------
    sky : Resolutions
        ``Resolutions(observation)``, which holds the mask, beam, noise and covariance C.
    grid : EvidenceGrid
        One model's grid of centres and sizes, from `build_grids` on ``sky.coarse_inverse``.
    filtered : ndarray of complex
        ``sky.inverse.filter(pixels)`` for the map's pixels d in µK: the coefficients
        transfer × Yᵀ C⁻¹d, in 1/µK.
    settings : SearchSettings
        Two are read. `expected_number_max` ends the uniform prior on the expected number of
        sources, and `tolerance` is the error in ln B that is aimed at.
    rng : numpy.random.Generator
        The source of all its random numbers.
    candidates : sequence of Candidate, optional
        From a search of the same map. Each gets its probability of being a source.

    Returns
    -------
    Census
        ln B of a population over none, and the posterior of its expected number.

    Raises
    ------
    ConvergenceError
        If the map's strong features need too many sources, or the chain does not mix.
    """
    with ranks.each_rank_alone():
        shares = for_fine_sky(sky, grid.model, grid.shares)
        if shares is not grid.shares:
            grid = lay_out(grid.instrument, grid.model, shares)
        taker = CensusTaker(sky, grid, filtered, settings, candidates)
        return taker.count(taker.lay_ground(rng))


class Ground(NamedTuple):
    """What a census does on one rank, and then sends to the others."""

    strong: StrongSources
    nodes: Nodes
    rng: np.random.Generator


class CensusTaker:
    """`take_census` in two steps, of which the second is shared among the MPI ranks."""

    def __init__(
        self,
        sky: Resolutions,
        grid: EvidenceGrid,
        filtered: Complex,
        settings: SearchSettings,
        candidates: Sequence[Candidate],
    ) -> None:
        self._templates = SeenTemplates(sky, grid)
        self._filtered = harmonics.truncate(filtered, sky.lmax)
        self._candidates = candidates
        self._prior = NumberPrior(settings.expected_number_max)
        self._tolerance = settings.tolerance / 2  # for the chain, and as much for the solves

    def lay_ground(self, rng: np.random.Generator) -> Ground:
        """Fit the strong sources, and lay the nodes."""
        strong = fit_strong_sources(self._templates, self._filtered)
        return Ground(strong, self._nodes(strong, rng, anchors=()), rng)

    def count(self, ground: Ground) -> Census:
        """Run the chains, and correct them. Every rank calls it."""
        strong, nodes, rng = ground
        model = self._templates.model
        too_strong = ranks.from_root(_too_strong(model, strong))
        anneal = bool(too_strong) or ranks.from_root(_is_out_of_reach(strong))
        tolerance = self._tolerance * (STACKED_SLACK if too_strong else 1)

        def attempt(nodes: Nodes) -> tuple[Counts, Reweighting]:
            count = functools.partial(count_sources, nodes, self._prior, rng, tolerance=tolerance)
            try:
                counts = count(anneal=anneal)
            except ConvergenceError:
                if anneal or not strong.fits:
                    raise
                counts = count(anneal=True)
            return counts, Reweighting(self._templates, self._filtered, nodes, counts, rng)

        counts, reweighting = attempt(nodes)
        if anchors := reweighting.anchors():
            nodes = ranks.on_root(lambda: self._nodes(strong, rng, anchors))
            counts, reweighting = attempt(nodes)
        exact = reweighting.estimate(self._prior, tolerance=tolerance)
        return ranks.on_root(lambda: self._census(nodes, counts, exact, too_strong))

    def _nodes(
        self, strong: StrongSources, rng: np.random.Generator, anchors: Sequence[Place]
    ) -> Nodes:
        return lay_nodes(self._templates, self._filtered, strong, self._candidates, rng, anchors)

    def _census(
        self, nodes: Nodes, counts: Counts, exact: Estimate, too_strong: Sequence[Place]
    ) -> Census:
        templates = self._templates
        model = templates.model
        prior = self._prior
        draws = WeightedDraws(nodes, counts.draws, prior, exact.ln_parts)
        node_error, node_limit_error = draws.node_errors()
        errors = [counts.ln_bayes_factor_error, exact.ln_bayes_factor_error, node_error]
        limit_errors = [counts.upper95_error, exact.upper95_error, node_limit_error]
        is_shared = model.shared_amplitude
        return Census(
            ln_bayes_factor=float(logsumexp(exact.ln_parts)),
            ln_bayes_factor_error=float(np.linalg.norm(errors)),
            upper95=prior.upper95(exact.ln_parts),
            upper95_error=float(np.linalg.norm(limit_errors)),
            stacked=any(draws.holds_a_stack(templates, place) for place in too_strong),
            probabilities=draws.probabilities(self._candidates, templates.observation.frame),
            expected_numbers=prior.expected_numbers,
            density=draws.joint_density(model) if is_shared else prior.density(exact.ln_parts),
        )


def _is_out_of_reach(strong: StrongSources) -> bool:
    """Whether the chain needs annealing to pass between these sources and none."""
    chi_squared = float(np.sum(strong.significances**2))
    return len(strong.fits) > MOST_REMOVABLE_FITS or chi_squared > MOST_REMOVABLE_CHI_SQUARED


def _too_strong(model: SourceModel, strong: StrongSources) -> list[Place]:
    """The fits that two sources of the prior would match much better than one."""
    errors = np.sqrt(np.linalg.pinv(strong.overlaps).diagonal())  # each with the others free

    # These amplitudes are in units of the errors.
    largest = model.amplitude_range[1] / errors
    excess = np.abs(strong.amplitudes) / errors - largest
    second = np.clip(excess, 0, largest)
    ln_rises = second * (excess - second / 2)
    return [strong.fits[index].place for index in np.flatnonzero(ln_rises > STACKED_LN_RISE)]
