"""The likelihood ratio of many shapes at every orientation.

It is averaged over w and γ, as if the Fisher information F did not depend on γ.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pycore.arrays import Complex, Indices, Real
from pycore.bianchi.evidence.model import PatternModel
from pycore.bianchi.evidence.ratio_table import ln_ratio_table
from pycore.bianchi.pattern.matched_filter import MeanInformation, Overlaps, whitened
from pycore.inference.amplitude import Limits
from pycore.inference.packed_matrix import PackedMatrix
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore_kernels import bianchi as kernel

# In β, so that a cell is a little under the half period of the highest multipole.
CELLS_PER_MULTIPOLE = 1.25
FEWEST_CELLS = 16
# F varies slowly with the orientation, so its cells are wider.
INFORMATION_BETA_CELLS = 20
STRENGTH_LEVELS = 96
# These keep an unseen pattern from dividing by zero.
LEAST_INFORMATION = 1e-12
LEAST_TABLE_RANGE = 1e-3
# The table's significances reach this many σ, which is doubled until it is enough.
USUAL_SIGNIFICANCE = 8.0
# The matched filters of so many shapes stay in the processor's cache.
SHAPES_IN_CALL = 24


def beta_cells(lmax: int) -> int:
    """The number of even cells in β that resolve a pattern. α has twice as many."""
    return max(round(CELLS_PER_MULTIPOLE * lmax), FEWEST_CELLS)


class Orientations(NamedTuple):
    """Cells of α by β, given by their edges on the cube's two axes."""

    alpha_edges: Real
    beta_edges: Real

    @classmethod
    def even(cls, beta_cells: int) -> Self:
        """Of one width in both angles."""
        half_beta = np.linspace(0, np.pi / 2, beta_cells + 1)
        return cls(np.linspace(0, 1, 2 * beta_cells + 1), np.sin(half_beta) ** 2)

    @property
    def areas(self) -> Real:
        """[α, β]: the prior's probability of each cell."""
        return np.outer(np.diff(self.alpha_edges), np.diff(self.beta_edges))

    @property
    def centres(self) -> Real:
        """[α, β, axis]."""
        middles = [(edges[1:] + edges[:-1]) / 2 for edges in self]
        return np.stack(np.meshgrid(*middles, indexing="ij"), axis=-1)

    def holding(self, finer: Self) -> Indices:
        """[α, β]: the flat index of the cell that holds each of the finer cells."""
        rows = np.searchsorted(self.alpha_edges, finer.centres[..., 0]) - 1
        columns = np.searchsorted(self.beta_edges, finer.centres[..., 1]) - 1
        return np.ravel_multi_index((rows, columns), self.areas.shape)


class Cells(NamedTuple):
    """One sky's grid. Its millions of cells share a table, by strength and by significance.

    Attributes
    ----------
    places : ndarray
        [shape, orientation]: each cell's index in the flattened table.
    areas : ndarray
        [α, β]: the prior's probability of each orientation.
    strengths : ndarray
        The table's signal-to-noise ratios at the highest vorticity.
    top : float
        Its highest significance, in σ.
    limits : tuple of float
        Of the vorticity's prior.
    """

    places: NDArray[np.uint16]
    areas: Real
    strengths: Real
    top: float
    limits: Limits

    def ln_ratios(self, highest: float | None = None) -> Real:
        """ln of the likelihood ratio at each place. `highest` cuts the vorticity's prior short."""
        low, high = self.limits
        highest = high if highest is None else highest
        strengths = self.strengths * highest / high
        return ln_ratio_table(strengths, self.top, kernel.SIGNIFICANCES, low / highest).ravel()

    def masses(self, shape_weights: Real) -> Real:
        """The prior's probability at each place, from that of each shape."""
        masses = np.zeros(kernel.PLACES)
        kernel.tally(self.places, shape_weights, self.areas.ravel(), masses)
        return masses[: self.strengths.size * kernel.SIGNIFICANCES]


def mean_information(model: PatternModel) -> MeanInformation:
    """F in the wider cells. It serves every grid of this model's likelihood."""
    centres = Orientations.even(INFORMATION_BETA_CELLS).centres
    return MeanInformation(model.isotropic.low_l, *model.angles(centres.reshape(-1, 2)))


class PatternGrid:
    """All that does not depend on the sky. `values` holds each shape's a_ℓ1 for unit vorticity."""

    def __init__(
        self,
        model: PatternModel,
        values: Complex,
        orientations: Orientations,
        information: MeanInformation,
    ) -> None:
        low_l = model.isotropic.low_l
        self._limits = model.settings.priors.vorticity
        self._areas = orientations.areas
        values = values * self._limits[1]
        alpha, _ = model.angles(orientations.centres[:, 0])
        _, beta = model.angles(orientations.centres[0])
        self._overlaps = Overlaps(low_l.lmax, alpha, beta)

        # [shape, γ = 0 or π/2, overlap]: the factors that give q.
        conjugates = whitened(low_l, values)[:, FIRST_MULTIPOLE:].conj()
        turned = np.stack([conjugates, 1j * conjugates], axis=1)
        self._factors = turned.astype(np.complex64).view(np.float32)

        # A pattern's strength is its signal-to-noise at the highest vorticity.
        strengths = np.sqrt(np.maximum(information(values), LEAST_INFORMATION), dtype=np.float32)
        heights = np.arcsinh(strengths)
        table_heights = np.linspace(0, max(heights.max(), LEAST_TABLE_RANGE), STRENGTH_LEVELS)
        self._table_strengths = np.sinh(table_heights, dtype=float)
        levels = np.rint(heights / float(table_heights[1])).astype(np.uint8)

        # If P is diagonal there is one column, which clipping gives to all orientations.
        columns = Orientations.even(INFORMATION_BETA_CELLS).holding(orientations).ravel()
        self._errors = np.reciprocal(strengths).take(columns, axis=1, mode="clip")
        self._levels = levels.take(columns, axis=1, mode="clip")

    def cells(self, filtered: Real, power: float = 1.0) -> Cells:
        """For a likelihood's y. `power` multiplies the covariance."""
        overlaps = self._overlaps(filtered / np.sqrt(power))
        matrix = PackedMatrix(overlaps.reshape(-1, self._areas.size), np.float32)
        places = np.empty(self._levels.shape, np.uint16)
        top = USUAL_SIGNIFICANCE
        excess = self._fill(places, matrix, top)
        if excess > 1:
            top *= 2 ** np.ceil(np.log2(excess))
            self._fill(places, matrix, top)
        strengths = self._table_strengths / np.sqrt(power)
        return Cells(places, self._areas, strengths, top, self._limits)

    def _fill(self, places: NDArray[np.uint16], overlaps: PackedMatrix, top: float) -> float:
        """Returns the highest significance, over `top`."""
        last = kernel.SIGNIFICANCES - 1
        step = top / last
        highest = 0
        for start in range(0, len(places), SHAPES_IN_CALL):
            rows = slice(start, start + SHAPES_IN_CALL)
            matched = np.ascontiguousarray(overlaps.times(self._factors[rows]))
            found = kernel.fill_places(
                matched, self._errors[rows], self._levels[rows], step, places[rows]
            )
            highest = max(highest, found)
        return highest / last
