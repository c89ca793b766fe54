"""Where the chain's sources may lie: a sample of the whole-sky grid, and fine lattices about the strong sources.

Each lattice takes a share of the prior that falls smoothly to nothing at its rim, and the coarser nodes keep the rest.
So no seam cuts a peak.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Indices, Real
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_cap
from pycore.sky.geometry import offset, pixel_directions, separation
from pycore.sources.census.seen_templates import Place, SeenTemplates
from pycore.sources.census.strong import StrongSources

# The grid is sampled in proportion to the prior times (a node's likelihood ratio + this).
RATIO_FLOOR = 0.3
SAMPLED_NODES = 150_000
# In the distance between unit templates: the outermost lattice's radius, and how much smaller each next one is.
WIDEST_REACH, SHRINK = 1.5, 3.0
# A lattice has its whole share of the prior out to this part of its radius.
FLAT_PART = 0.6
# Of the peak's standard deviations: a lattice's nodes are one apart, up to MOST_STEPS across its radius.
FEWEST_STEPS, MOST_STEPS, WIDEST_STEP = 6, 11, 1.3


class Row(NamedTuple):
    """Nodes of one size."""

    size_deg: float
    lmax: int
    directions: Real
    prior_masses: Real
    information: Real
    """F, from the maps of its share."""


@dataclass(frozen=True)
class Lattice:
    """Polar about its centre, and indexed [size, radius, azimuth]."""

    centre: Place
    reach: float
    radius: float
    ln_size_reach: float
    steps: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return 5 * self.steps // 2, 5 * self.steps // 4, 4 * self.steps

    def share(self, directions: Real, size_deg: float) -> Real:
        across = separation(directions, self.centre.direction) / self.radius
        along = abs(np.log(size_deg / self.centre.size_deg)) / self.ln_size_reach
        return _taper(across) * _taper(np.array(along))

    def sizes(self, instrument: SeenTemplates) -> tuple[Real, Real]:
        """In degrees, and their shares of the prior."""
        ends = self.centre.size_deg * np.exp([-self.ln_size_reach, self.ln_size_reach])
        low, high = np.log(np.clip(ends, *instrument.model.size_range_deg))
        ln_sizes, weights = _gauss(low, high, self.shape[0])
        return np.exp(ln_sizes), weights * np.exp(
            ln_sizes + instrument.model.ln_size_density(np.exp(ln_sizes))
        )

    def polar(self) -> tuple[Real, Real, Real]:
        """The radii, the azimuths, and each centre's share of the sphere."""
        radii, weights = _gauss(0, self.radius, self.shape[1])
        azimuths = np.linspace(0, 2 * np.pi, self.shape[2], endpoint=False)
        return (
            radii,
            azimuths,
            np.repeat(weights * np.sin(radii) / (2 * azimuths.size), azimuths.size),
        )


class Blocks:
    """The rows of all nodes: the grid's first, and then each lattice's."""

    def __init__(
        self, instrument: SeenTemplates, strong: StrongSources, rng: np.random.Generator
    ) -> None:
        self._instrument = instrument
        self._pixels: dict[int, Indices] = {}
        self.lattices = sorted(
            _lattices(instrument, strong), key=lambda each: each.reach / each.steps
        )
        self.rows = [_less(row, self.lattices) for row in self._sample_grid(strong, rng)]
        self.grid_size = sum(row.prior_masses.size for row in self.rows)
        for index, lattice in enumerate(self.lattices):
            self.rows += [_less(row, self.lattices[:index]) for row in self._lattice_rows(lattice)]

    def q(self, filtered: Complex) -> Real:
        """At every node."""
        instrument, grid, lmax = (
            self._instrument,
            self._instrument.grid,
            harmonics.band_limit(filtered),
        )
        maps = grid.convolved(filtered, instrument.windows(grid.sizes_deg, grid.lmax))
        parts = [values[self._pixels[number]] for number, values in maps]
        centred: dict[int, Complex] = {}
        for lattice in self.lattices:
            if (source := id(lattice.centre)) not in centred:
                centred[source] = harmonics.centre_on(filtered, lattice.centre.direction)
            windows = instrument.windows(lattice.sizes(instrument)[0], lmax)
            parts.append(convolve_to_cap(centred[source], windows, *lattice.polar()[:2]).ravel())
        return np.concatenate(parts)

    def _sample_grid(self, strong: StrongSources, rng: np.random.Generator) -> Iterator[Row]:
        """A systematic sample, in which each node stands for 1/(its chance of being taken)."""
        instrument, grid = self._instrument, self._instrument.grid
        kept = self._beside(strong)
        for number, _, ratios, ln_factor in grid.slices(strong.residual):
            layer, size = grid.layers[number], grid.sizes_deg[number : number + 1]
            mass = layer.prior_mass / ratios.size
            parts = ratios.astype(float) * np.exp(min(ln_factor, 0.0))
            chances = np.minimum(
                SAMPLED_NODES * (parts + RATIO_FLOOR * mass) / (1 + RATIO_FLOOR), 1.0
            )
            chances[kept[number]] = 1.0
            pixels = np.flatnonzero(np.diff(np.floor(np.cumsum(np.append(rng.random(), chances)))))
            self._pixels[number] = pixels
            isotropic = np.sum(instrument.whitened(instrument.windows(size, grid.lmax)) ** 2)
            information = isotropic * layer.inverse_roots[pixels].astype(float) ** -2
            yield Row(
                size[0],
                grid.lmax,
                pixel_directions(layer.nside, pixels),
                mass / chances[pixels],
                information,
            )

    def _beside(self, strong: StrongSources) -> list[Indices]:
        """Each layer's pixels that are near a strong source. All of these are kept."""
        grid = self._instrument.grid
        kept = [np.empty(0, np.intp)] * len(grid.layers)
        for template, root, least in zip(
            strong.templates, strong.roots, strong.near_correlations(grid.model), strict=True
        ):
            for number, values in grid.convolved(template.filtered, grid.windows):
                correlations = np.abs(values) * grid.layers[number].inverse_roots / root
                kept[number] = np.append(kept[number], np.flatnonzero(correlations > least))
        return kept

    def _lattice_rows(self, lattice: Lattice) -> Iterator[Row]:
        instrument, lmax = self._instrument, self._instrument.sky.lmax
        sizes, size_masses = lattice.sizes(instrument)
        radii, azimuths, areas = lattice.polar()
        directions = offset(lattice.centre.direction, radii[:, None], azimuths).reshape(-1, 3)
        information = instrument.rough_information(sizes, directions, lmax)
        for size, mass, rough in zip(sizes, size_masses, information, strict=True):
            yield Row(size, lmax, directions, mass * areas * lattice.share(directions, size), rough)


def _lattices(instrument: SeenTemplates, strong: StrongSources) -> Iterator[Lattice]:
    """For each source, one within another until the last resolves its peak."""
    for template, significance in zip(strong.templates, strong.significances, strict=True):
        metric, reach = instrument.metric(template.place.size_deg), WIDEST_REACH
        while True:
            steps = int(np.clip(np.ceil(reach * significance), FEWEST_STEPS, MOST_STEPS))
            radius = min(reach / metric.per_radian, np.pi)
            yield Lattice(
                template.place, reach, radius, reach / max(metric.per_ln_size, 1.0), steps
            )
            if reach * significance <= WIDEST_STEP * steps:
                break
            reach /= SHRINK


def _less(row: Row, lattices: Sequence[Lattice]) -> Row:
    """With the share of the prior that these lattices leave."""
    masses = row.prior_masses
    for lattice in lattices:
        masses = masses * (1 - lattice.share(row.directions, row.size_deg))
    return row._replace(prior_masses=masses)


def _taper(distance: Real) -> Real:
    """From 1 at FLAT_PART to 0 at 1."""
    return np.sin(np.pi / 2 * np.clip((1 - distance) / (1 - FLAT_PART), 0, 1)) ** 2


def _gauss(low: float, high: float, count: int) -> tuple[Real, Real]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2
