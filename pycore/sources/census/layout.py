"""From a filtered sky to the chain's nodes: their prior, q, G and proposal density."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from pycore.arrays import Complex, Flags, Real
from pycore.sky.geometry import frame_rotation, from_galactic
from pycore.sources.census.blocks import RATIO_OFFSET, Blocks
from pycore.sources.census.lattices import SHRINK
from pycore.sources.census.nodes import NODE, ON_GRID, Nodes
from pycore.sources.census.overlaps import model_overlaps
from pycore.sources.census.seen_templates import Place, SeenTemplates
from pycore.sources.census.strong import SHARP_SIGNIFICANCE, StrongSources
from pycore.sources.model.amplitude import ln_mean_ratio
from pycore.sources.model.models import SourceModel
from pycore.sources.results import Candidate

# Under this signal-to-noise at the largest amplitude, a source's overlaps are left out.
FAINT = 0.01
# Of the births that are proposed near a strong source, the fraction that ignore prior and fit.
EVEN_FRACTION = 0.4
# The others follow its peak at several significances, from this one up.
LOWEST_HEIGHT = SHARP_SIGNIFICANCE / 1.5
FEWEST_HEIGHTS = 3
# A second source on a strong feature is proposed where it would fit these fractions of it,
LEFT_FRACTIONS = np.array([0.3, 0.45, 0.6])
# among the nodes that have at least this correlation with it.
LEAST_CORRELATION = 0.1


def lay_nodes(
    templates: SeenTemplates,
    filtered: Complex,
    strong: StrongSources,
    candidates: Sequence[Candidate],
    rng: np.random.Generator,
    anchors: Sequence[Place] = (),
) -> Nodes:
    """Nodes whose G is exact for the strong sources, and for the templates at the `anchors`."""
    model = templates.model
    blocks = Blocks(templates, strong, rng)
    records = _placed_records(blocks)
    sizes_deg = np.array([row.size_deg for row in blocks.rows])

    rough = np.concatenate([row.information for row in blocks.rows])
    rough *= _corrections(templates, candidates, records["direction"], sizes_deg[records["window"]])
    overlaps = model_overlaps(templates, blocks, strong, anchors, rough)

    gains = np.concatenate([templates.gains(row.size_deg, row.directions) for row in blocks.rows])
    records["information"] = gains**2 * overlaps.information
    records["q"] = gains**2 * blocks.q(filtered)
    if strong.fits:
        records["pull"] = gains**2 * blocks.q(filtered - strong.residual)

    visible = records["information"] * model.amplitude_range[1] ** 2 > FAINT**2
    records["root"] = np.where(visible, gains * overlaps.roots, 0.0)
    taken = np.where(visible[:, None], overlaps.taken, 0.0)
    features = gains[:, None] * np.hstack([overlaps.added, taken])

    lattices = _number_lattices(blocks, records)
    proposal, near = _proposal(model, blocks, strong, records, gains)
    records["mobile"] = near | (records["lattice"] != ON_GRID)
    return Nodes.of(
        model,
        records,
        gains=gains,
        proposal=proposal,
        sizes_deg=sizes_deg,
        windows=_unit_windows(templates, blocks),
        features=features,
        lattices=lattices,
    )


def _placed_records(blocks: Blocks) -> NDArray[np.void]:
    """With each node's direction, window and prior filled in."""
    rows = blocks.rows
    masses = np.concatenate([row.prior_masses for row in rows])
    records = np.zeros(masses.size, NODE)
    records["direction"] = np.concatenate([row.directions for row in rows])
    records["window"] = np.repeat(np.arange(len(rows)), [row.prior_masses.size for row in rows])
    with np.errstate(divide="ignore"):
        records["ln_prior"] = np.log(masses / masses.sum())
    return records


def _number_lattices(blocks: Blocks, records: NDArray[np.void]) -> list[tuple[int, ...]]:
    """Fill in each node's lattice. Gives each lattice's first node and shape."""
    records["lattice"] = ON_GRID
    extents: list[tuple[int, ...]] = []
    first = blocks.grid_size
    for number, lattice in enumerate(blocks.lattices):
        end = first + int(np.prod(lattice.shape))
        records["lattice"][first:end] = number
        extents.append((first, *lattice.shape))
        first = end
    return extents


def _corrections(
    templates: SeenTemplates, candidates: Sequence[Candidate], directions: Real, sizes_deg: Real
) -> Real:
    """For the nodes within a candidate's limits, its exact share of F over the maps'. Else 1."""
    frame = templates.observation.frame
    shares = templates.grid.shares
    galactic = directions @ frame_rotation(frame, "galactic").T
    factors = np.ones(sizes_deg.size)
    for candidate in reversed(candidates):  # where limits overlap, the best candidate decides
        size = np.array([candidate.size_deg])
        centre = from_galactic(candidate.lon_deg, candidate.lat_deg, frame)[None]
        mapped_share = (shares.at(size, centre) * shares.mask_gains(size, centre) ** 2)[0, 0]
        inside = candidate.limits.contains(galactic, sizes_deg)
        # A foreground may take nearly all of F at the peak, which says nothing of the other nodes.
        lost = shares.lost(size, centre)[0, 0]
        factors[inside] = (candidate.unmasked_share + lost) / (mapped_share + lost)
    return factors


def _unit_windows(templates: SeenTemplates, blocks: Blocks) -> Real:
    """Each row's whitened window, with a norm of 1."""
    lmax = max(row.lmax for row in blocks.rows)
    windows = np.zeros((len(blocks.rows), lmax + 1))
    for window, row in zip(windows, blocks.rows, strict=True):
        window[: row.lmax + 1] = templates.whitened([row.size_deg], row.lmax)[0]
    return windows / np.linalg.norm(windows, axis=1, keepdims=True)


def _proposal(
    model: SourceModel,
    blocks: Blocks,
    strong: StrongSources,
    records: NDArray[np.void],
    gains: Real,
) -> tuple[Real, Flags]:
    """The births' proposal density, and which nodes lie near a strong source.

    A third of the births follow the sky less its strong sources, a third follow those, and a third
    follow what a source leaves of one. So the chain passes freely between one and two on a feature.
    """
    information = records["information"]
    ln_prior = records["ln_prior"]
    quiet_q = records["q"] - records["pull"]
    ln_ratios = ln_mean_ratio(model, quiet_q[:, None], information[:, None, None])
    proposal = softmax(ln_prior + np.logaddexp(ln_ratios, np.log(RATIO_OFFSET)))

    near_any = np.zeros(records.size, bool)
    thresholds = strong.near_correlations(model)
    for index, fit in enumerate(strong.fits):
        overlaps = gains * blocks.q(fit.filtered)
        correlations = np.abs(overlaps) / (strong.roots[index] * np.sqrt(information))
        near = (correlations > thresholds[index]) & np.isfinite(ln_prior)
        if near.any():
            on_grid = records["lattice"][near] == ON_GRID
            significance = strong.significances[index]
            local = _near_proposal(ln_prior[near], correlations[near], on_grid, significance)
            proposal[near] += local / len(strong.fits)
        near_any |= near

        touching = (correlations > LEAST_CORRELATION) & np.isfinite(ln_prior)
        if touching.any():
            pull = strong.amplitudes[index] * (gains * overlaps)[touching]
            q = quiet_q[touching] + np.outer(LEFT_FRACTIONS, pull)
            ln_ratios = ln_mean_ratio(model, q[..., None], information[touching, None, None])
            second = softmax(ln_prior[touching] + ln_ratios, axis=1).mean(axis=0)
            proposal[touching] += second / len(strong.fits)
    return proposal, near_any


def _near_proposal(ln_prior: Real, correlations: Real, on_grid: Flags, significance: float) -> Real:
    """A mixture: the peak at several heights while it is turned up, and the grid's nodes evenly."""
    count = FEWEST_HEIGHTS + int(np.log(1 + significance) / np.log(SHRINK))
    heights = np.geomspace(LOWEST_HEIGHT, max(significance, SHARP_SIGNIFICANCE), count)
    ln_likelihoods = np.outer(heights, np.minimum(correlations, 1)) ** 2 / 2
    peaks = softmax(ln_prior + ln_likelihoods, axis=1).mean(axis=0)
    even = np.where(on_grid, EVEN_FRACTION, 0.0) / max(on_grid.sum(), 1)
    return (1 - EVEN_FRACTION) * peaks + even
