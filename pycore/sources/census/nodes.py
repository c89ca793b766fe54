"""The table of nodes that the chain's kernel walks over; csrc/birth_death.h gives its meaning."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from pycore.arrays import Complex, Flags, Real
from pycore.sky.geometry import frame_rotation, from_galactic
from pycore.sources.census.blocks import RATIO_FLOOR, SHRINK, Blocks
from pycore.sources.census.overlaps import model_overlaps
from pycore.sources.census.seen_templates import Place, SeenTemplates
from pycore.sources.census.strong import SHARP, StrongSources
from pycore.sources.model.amplitude import ln_mean_ratio
from pycore.sources.model.models import SourceModel
from pycore.sources.results import Candidate
from pycore_kernels.birth_death import Table

_REALS = "q", "pull", "information", "root", "ln_prior", "ln_proposal", "cumulative_proposal"
NODE = np.dtype(
    [
        ("direction", float, 3),
        *((name, float) for name in _REALS),
        *((name, np.int32) for name in ("window", "lattice", "mobile")),
    ],
    align=True,
)
# Under this signal-to-noise at the largest amplitude, a source's overlaps are left out.
FAINT = 0.01
# A window stops where its later multipoles hold this share of F.
NEGLIGIBLE_TAIL = 1e-9
# Of the births that are proposed near a strong source, the share that ignore the prior and the fit.
EVEN_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Nodes:
    model: SourceModel
    records: NDArray[np.void]
    """Of NODE, with any noise floor allowed for."""
    gains: Real
    """That the noise floor gave each node."""
    sizes_deg: Real
    """Of each window."""
    table: Table
    rank: int
    sampled: int
    """How many come from the grid."""

    @cached_property
    def has_strong_sources(self) -> bool:
        return bool(self.records["pull"].any())

    def places(self, members: NDArray[np.int32]) -> list[Place]:
        return [
            Place(each["direction"], self.sizes_deg[each["window"]])
            for each in self.records[members]
        ]

    def are_seen(self, members: NDArray[np.int32]) -> Flags:
        """False for those too faint to overlap with another source."""
        return self.records["root"][members] > 0

    @classmethod
    def of(
        cls,
        model: SourceModel,
        records: NDArray[np.void],
        gains: Real,
        proposals: Real,
        sizes_deg: Real,
        windows: Real,
        features: Real,
        lattices: Sequence[Sequence[int]] = (),
    ) -> "Nodes":
        """`proposals` are the nodes' relative chances of being tried, and each of the `windows` has a norm of 1."""
        cumulative = np.cumsum(proposals)
        with np.errstate(divide="ignore"):
            records["ln_proposal"] = np.log(proposals / cumulative[-1])
        records["cumulative_proposal"] = cumulative / cumulative[-1]
        tails = np.cumsum(windows[:, ::-1] ** 2, axis=1)
        table = Table(
            records,
            np.array(lattices, np.int32).reshape(-1, 4),
            windows,
            np.sum(tails > NEGLIGIBLE_TAIL, axis=1, dtype=np.int32),
            np.ascontiguousarray(features, np.float32),
            *model.amplitude_range,
            sum(model.signs),
            model.shared_amplitude,
        )
        return cls(
            model,
            records,
            gains,
            sizes_deg,
            table,
            features.shape[1] // 2,
            int(np.sum(records["lattice"] < 0)),
        )


def lay_nodes(
    instrument: SeenTemplates,
    filtered: Complex,
    strong: StrongSources,
    candidates: Sequence[Candidate],
    rng: np.random.Generator,
    anchors: Sequence[Place] = (),
) -> Nodes:
    """G is exact for the strong sources, and for the templates at the `anchors`."""
    model, blocks = instrument.model, Blocks(instrument, strong, rng)
    counts = [row.prior_masses.size for row in blocks.rows]
    sizes = np.array([row.size_deg for row in blocks.rows])
    masses = np.concatenate([row.prior_masses for row in blocks.rows])
    records = np.zeros(masses.size, NODE)
    records["direction"] = np.concatenate([row.directions for row in blocks.rows])
    records["window"] = np.repeat(np.arange(sizes.size), counts)
    with np.errstate(divide="ignore"):
        records["ln_prior"] = np.log(masses / masses.sum())

    rough = np.concatenate([row.information for row in blocks.rows])
    rough *= _measured_shares(
        instrument, candidates, records["direction"], np.repeat(sizes, counts)
    )
    overlaps = model_overlaps(instrument, blocks, strong, anchors, rough)
    gains = np.concatenate([instrument.gains(row.size_deg, row.directions) for row in blocks.rows])
    records["information"] = gains**2 * overlaps.information
    records["q"] = gains**2 * blocks.q(filtered)
    if strong.templates:
        records["pull"] = gains**2 * blocks.q(filtered - strong.residual)
    seen = records["information"] * model.amplitude_range[1] ** 2 > FAINT**2
    records["root"] = np.where(seen, gains * overlaps.roots, 0.0)
    features = gains[:, None] * np.hstack(
        [overlaps.added, np.where(seen[:, None], overlaps.taken, 0.0)]
    )

    ends = blocks.grid_size + np.cumsum(
        [0, *(np.prod(lattice.shape) for lattice in blocks.lattices)]
    )
    records["lattice"] = np.searchsorted(ends, np.arange(masses.size), "right") - 1
    lattices = [
        (first, *lattice.shape) for first, lattice in zip(ends, blocks.lattices, strict=False)
    ]
    proposals, near = _proposals(instrument, blocks, strong, records, gains)
    records["mobile"] = near | (records["lattice"] >= 0)
    return Nodes.of(
        model,
        records,
        gains,
        proposals,
        sizes,
        _unit_windows(instrument, blocks),
        features,
        lattices,
    )


def _measured_shares(
    instrument: SeenTemplates, candidates: Sequence[Candidate], directions: Real, sizes: Real
) -> Real:
    """The exact F over the maps' at each candidate's peak, for the nodes within its limits. Elsewhere it is 1."""
    frame, shares, factors = (
        instrument.observation.frame,
        instrument.grid.shares,
        np.ones(sizes.size),
    )
    galactic = directions @ frame_rotation(frame, "galactic").T
    for each in reversed(candidates):
        peak = np.array([each.size_deg]), from_galactic(each.lon_deg, each.lat_deg, frame)[None]
        mapped = (shares.at(*peak) * shares.mask_gains(*peak) ** 2)[0, 0]
        factors[each.limits.contains(galactic, sizes)] = each.unmasked_share / mapped
    return factors


def _unit_windows(instrument: SeenTemplates, blocks: Blocks) -> Real:
    windows = np.zeros((len(blocks.rows), max(row.lmax for row in blocks.rows) + 1))
    for window, row in zip(windows, blocks.rows, strict=True):
        window[: row.lmax + 1] = instrument.whitened(instrument.windows([row.size_deg], row.lmax))[
            0
        ]
    return windows / np.linalg.norm(windows, axis=1, keepdims=True)


def _proposals(
    instrument: SeenTemplates,
    blocks: Blocks,
    strong: StrongSources,
    records: NDArray[np.void],
    gains: Real,
) -> tuple[Real, Flags]:
    """Half follow the sky less its strong sources, and half follow those. Also gives the nodes that lie near them."""
    information, ln_prior = records["information"], records["ln_prior"]
    ln_ratios = ln_mean_ratio(
        instrument.model, (records["q"] - records["pull"])[:, None], information[:, None, None]
    )
    proposals = softmax(ln_prior + np.logaddexp(ln_ratios, np.log(RATIO_FLOOR)))
    any_near = np.zeros(records.size, bool)
    least = strong.near_correlations(instrument.model)
    for index, template in enumerate(strong.templates):
        correlations = np.abs(gains * blocks.q(template.filtered)) / (
            strong.roots[index] * np.sqrt(information)
        )
        near = (correlations > least[index]) & np.isfinite(ln_prior)
        if near.any():
            on_grid = records["lattice"][near] < 0
            shares = _near_proposals(
                ln_prior[near], correlations[near], on_grid, strong.significances[index]
            )
            proposals[near] += shares / len(strong.templates)
        any_near |= near
    return proposals, any_near


def _near_proposals(
    ln_prior: Real, correlations: Real, on_grid: Flags, significance: float
) -> Real:
    """The peak as it looks at several heights while the source is turned up, and evenly over the grid's nodes."""
    count = 3 + int(np.log(1 + significance) / np.log(SHRINK))
    heights = np.geomspace(SHARP / 1.5, max(significance, SHARP), count)
    peaks = softmax(
        ln_prior + np.outer(heights, np.minimum(correlations, 1)) ** 2 / 2, axis=1
    ).mean(axis=0)
    return (1 - EVEN_SHARE) * peaks + EVEN_SHARE * on_grid / max(on_grid.sum(), 1)
