"""The table of nodes that the chain's kernel walks over. csrc/birth_death.h gives its meaning."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pycore.arrays import Flags, Real
from pycore.sources.census.seen_templates import Place
from pycore.sources.model.models import SourceModel
from pycore_kernels.birth_death import Table

# `source_node` of csrc/birth_death.h.
NODE = np.dtype(
    [
        ("direction", float, 3),
        ("q", float),
        ("pull", float),
        ("information", float),
        ("root", float),
        ("ln_prior", float),
        ("ln_proposal", float),
        ("cumulative_proposal", float),
        ("window", np.int32),
        ("lattice", np.int32),
        ("mobile", np.int32),
    ],
    align=True,
)
# The `lattice` of a node that comes from the grid.
ON_GRID = -1
# A window stops where its later multipoles hold this fraction of F.
NEGLIGIBLE_TAIL = 1e-9


@dataclass(frozen=True, eq=False)
class Nodes:
    """The centres and sizes that a source may have, with all that the likelihood needs of each.

    Attributes
    ----------
    model : SourceModel
        It gives the amplitude's prior.
    records : ndarray of NODE
        With any noise floor allowed for.
    gains : ndarray
        The factor by which the noise floor raised each node's √F.
    sizes_deg : ndarray
        Of each window.
    table : Table
        The kernel's hold on them.
    rank : int
        The dimension of the span in which G is exact.
    grid_size : int
        How many come from the grid.
    """

    model: SourceModel
    records: NDArray[np.void]
    gains: Real
    sizes_deg: Real
    table: Table
    rank: int
    grid_size: int

    @cached_property
    def has_strong_sources(self) -> bool:
        """Whether the data hold any that the chain must turn down to start."""
        return bool(self.records["pull"].any())

    def places(self, members: NDArray[np.int32]) -> list[Place]:
        """Of the nodes with these indices."""
        records = self.records[members]
        return [Place(each["direction"], self.sizes_deg[each["window"]]) for each in records]

    def can_overlap(self, members: NDArray[np.int32]) -> Flags:
        """For the nodes with these indices: false where a source is too faint to affect another."""
        return self.records["root"][members] > 0

    @classmethod
    def of(
        cls,
        model: SourceModel,
        records: NDArray[np.void],
        *,
        gains: Real,
        proposal: Real,
        sizes_deg: Real,
        windows: Real,
        features: Real,
        lattices: Sequence[Sequence[int]] = (),
    ) -> "Nodes":
        """Fill in the records' proposal, and hand them to the kernel.

        Parameters
        ----------
        model, records, gains, sizes_deg
            As the attributes.
        proposal : ndarray
            Each node's chance of being proposed for a birth, in any normalisation.
        windows : ndarray
            Whitened, [size, ℓ], each with a norm of 1.
        features : ndarray
            [node, 2 × rank]: `Overlaps.added`, and then `Overlaps.taken`.
        lattices : sequence
            For each, the index of its first node and then its shape.
        """
        cumulative = np.cumsum(proposal)
        total = cumulative[-1]
        with np.errstate(divide="ignore"):
            records["ln_proposal"] = np.log(proposal / total)
        records["cumulative_proposal"] = cumulative / total

        tails = np.cumsum(windows[:, ::-1] ** 2, axis=1)
        lengths = np.array(np.count_nonzero(tails > NEGLIGIBLE_TAIL, axis=1), np.int32)
        weakest, strongest = model.amplitude_range
        sign = sum(model.signs)  # zero for either
        table = Table(
            records,
            np.array(lattices, np.int32).reshape(-1, 4),
            windows,
            lengths,
            np.ascontiguousarray(features, np.float32),
            weakest,
            strongest,
            sign,
            model.shared_amplitude,
        )
        rank = features.shape[1] // 2
        grid_size = int(np.sum(records["lattice"] == ON_GRID))
        return cls(model, records, gains, sizes_deg, table, rank=rank, grid_size=grid_size)
