"""Where the chain's sources may lie: a sample of the whole-sky grid, and the lattices."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Indices, Real
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_cap
from pycore.sky.geometry import offset, pixel_directions
from pycore.sources.census.lattices import Lattice, lay_lattices
from pycore.sources.census.seen_templates import SeenTemplates
from pycore.sources.census.strong import StrongSources

# Nodes are chosen in proportion to the prior times (their likelihood ratio + this). So one that is
# unlikely alone is still there to offset another source.
RATIO_OFFSET = 0.3
SAMPLED_NODES = 150_000


class Row(NamedTuple):
    """Nodes of one size.

    Attributes
    ----------
    size_deg : float
        Their size.
    lmax : int
        Their templates' band limit.
    directions : ndarray
        Unit vectors [node, 3], in the observation's frame.
    prior_masses : ndarray
        The prior probability that each stands for.
    information : ndarray
        F, from the maps of its share.
    """

    size_deg: float
    lmax: int
    directions: Real
    prior_masses: Real
    information: Real


class Blocks:
    """All the nodes.

    Attributes
    ----------
    lattices : list of Lattice
        The finest first.
    rows : list of Row
        The grid's, and then each lattice's.
    grid_size : int
        How many nodes come from the grid.
    """

    def __init__(
        self, templates: SeenTemplates, strong: StrongSources, rng: np.random.Generator
    ) -> None:
        self._templates = templates
        self._sampled_pixels: dict[int, Indices] = {}  # by the number of the grid's layer
        self.lattices = lay_lattices(templates, strong)
        self.rows = [_left_by(self.lattices, row) for row in self._sample_grid(strong, rng)]
        self.grid_size = sum(row.prior_masses.size for row in self.rows)
        for index, lattice in enumerate(self.lattices):
            finer = self.lattices[:index]
            self.rows += [_left_by(finer, row) for row in self._lattice_rows(lattice)]

    def q(self, filtered: Complex) -> Real:
        """The matched filter at every node, with no allowance for a noise floor."""
        templates = self._templates
        grid = templates.grid
        layers = grid.convolved(filtered, templates.windows(grid.sizes_deg, grid.lmax))
        parts = [values[self._sampled_pixels[number]] for number, values in layers]

        lmax = harmonics.band_limit(filtered)
        rotated: dict[int, Complex] = {}  # once for all the lattices of a source
        for lattice in self.lattices:
            source = id(lattice.centre)
            if source not in rotated:
                rotated[source] = harmonics.centre_on(filtered, lattice.centre.direction)
            sizes_deg, _ = lattice.sizes(templates.model)
            windows = templates.windows(sizes_deg, lmax)
            centres = lattice.centres()
            values = convolve_to_cap(rotated[source], windows, centres.radii, centres.azimuths)
            parts.append(values.ravel())
        return np.concatenate(parts)

    def _sample_grid(self, strong: StrongSources, rng: np.random.Generator) -> Iterator[Row]:
        """Each node that is taken stands for 1/(its chance of being taken) of them."""
        grid = self._templates.grid
        near_pixels = self._near_pixels(strong)
        for number, _, ratios, ln_factor in grid.slices(strong.residual):
            layer = grid.layers[number]
            node_mass = layer.prior_mass / ratios.size
            parts = ratios.astype(float) * np.exp(min(ln_factor, 0.0))
            wanted = SAMPLED_NODES * (parts + RATIO_OFFSET * node_mass) / (1 + RATIO_OFFSET)
            chances = np.minimum(wanted, 1.0)
            chances[near_pixels[number]] = 1.0
            pixels = _systematic_sample(chances, rng)
            self._sampled_pixels[number] = pixels

            size_deg = grid.sizes_deg[number]
            isotropic = np.sum(self._templates.whitened([size_deg], grid.lmax) ** 2)
            shares = layer.inverse_roots[pixels].astype(float) ** -2
            yield Row(
                size_deg,
                grid.lmax,
                directions=pixel_directions(layer.nside, pixels),
                prior_masses=node_mass / chances[pixels],
                information=isotropic * shares,
            )

    def _near_pixels(self, strong: StrongSources) -> list[Indices]:
        """Each layer's pixels that are near a strong source."""
        grid = self._templates.grid
        near = [np.empty(0, np.intp)] * len(grid.layers)
        thresholds = strong.near_correlations(grid.model)
        for fit, root, threshold in zip(strong.fits, strong.roots, thresholds, strict=True):
            for number, values in grid.convolved(fit.filtered, grid.windows):
                correlations = np.abs(values) * grid.layers[number].inverse_roots / root
                near[number] = np.append(near[number], np.flatnonzero(correlations > threshold))
        return near

    def _lattice_rows(self, lattice: Lattice) -> Iterator[Row]:
        templates = self._templates
        lmax = templates.sky.lmax
        sizes_deg, size_masses = lattice.sizes(templates.model)
        radii, azimuths, sky_fractions = lattice.centres()
        directions = offset(lattice.centre.direction, radii[:, None], azimuths).reshape(-1, 3)
        information = templates.rough_information(sizes_deg, directions, lmax)
        for size_deg, size_mass, rough in zip(sizes_deg, size_masses, information, strict=True):
            masses = size_mass * sky_fractions * lattice.prior_fraction(directions, size_deg)
            yield Row(size_deg, lmax, directions, prior_masses=masses, information=rough)


def _systematic_sample(chances: Real, rng: np.random.Generator) -> Indices:
    """The indices at which the chances, summed from a random start, pass an integer."""
    running_sum = np.cumsum(np.append(rng.random(), chances))
    return np.flatnonzero(np.diff(np.floor(running_sum)))


def _left_by(lattices: Sequence[Lattice], row: Row) -> Row:
    """The row, with only the prior that these lattices leave."""
    masses = row.prior_masses
    for lattice in lattices:
        masses = masses * (1 - lattice.prior_fraction(row.directions, row.size_deg))
    return row._replace(prior_masses=masses)
