"""Fine lattices of nodes about the strong sources, whose peaks the grid cannot resolve.

Each takes a fraction of the prior that falls smoothly to nothing at its rim, and the coarser nodes
keep the rest. So no seam cuts a peak. A reach is a distance between templates with F = 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.sky.geometry import separation
from pycore.sources.census.seen_templates import Place, SeenTemplates
from pycore.sources.census.strong import StrongSources
from pycore.sources.model.models import SourceModel

# Of a source's outermost lattice.
WIDEST_REACH = 1.5
# Each next one is this many times smaller.
SHRINK = 3.0
# A lattice takes all of the prior out to this fraction of its radius.
FLAT_FRACTION = 0.6
# A step is one standard deviation of the peak, if the number across the radius is in this range.
FEWEST_STEPS = 6
MOST_STEPS = 11
# A lattice with steps of more standard deviations needs another within it.
WIDEST_STEP = 1.3


class LatticeShape(NamedTuple):
    """The number of nodes along each axis."""

    sizes: int
    radii: int
    azimuths: int


class Centres(NamedTuple):
    """A lattice's radii and azimuths in radians, and each centre's fraction of the sphere."""

    radii: Real
    azimuths: Real
    sky_fractions: Real


@dataclass(frozen=True)
class Lattice:
    """Polar about its centre, and indexed [size, radius, azimuth].

    Attributes
    ----------
    centre : Place
        The strong source's.
    reach : float
        From the centre to the rim.
    radius, ln_size_reach : float
        The same in radians, and in the size's logarithm.
    steps : int
        Across that distance.
    """

    centre: Place
    reach: float
    radius: float
    ln_size_reach: float
    steps: int

    @property
    def shape(self) -> LatticeShape:
        """Gauss's nodes are sparsest mid-range, so there are a quarter more of them than steps."""
        return LatticeShape(
            sizes=5 * self.steps // 2, radii=5 * self.steps // 4, azimuths=4 * self.steps
        )

    def prior_fraction(self, directions: Real, size_deg: float) -> Real:
        """What it takes of the prior at each of these unit vectors, from 0 to 1."""
        across = separation(directions, self.centre.direction) / self.radius
        along = abs(np.log(size_deg / self.centre.size_deg)) / self.ln_size_reach
        return _taper(across) * _taper(np.array(along))

    def sizes(self, model: SourceModel) -> tuple[Real, Real]:
        """Its sizes in degrees, and their prior probabilities."""
        ends_deg = self.centre.size_deg * np.exp([-self.ln_size_reach, self.ln_size_reach])
        low, high = np.log(np.clip(ends_deg, *model.size_range_deg))
        ln_sizes, weights = _gauss(low, high, self.shape.sizes)
        sizes_deg = np.exp(ln_sizes)
        return sizes_deg, weights * np.exp(ln_sizes + model.ln_size_density(sizes_deg))

    def centres(self) -> Centres:
        """The same for every size."""
        radii, weights = _gauss(0, self.radius, self.shape.radii)
        azimuths = np.linspace(0, 2 * np.pi, self.shape.azimuths, endpoint=False)
        sky_fractions = weights * np.sin(radii) / (2 * azimuths.size)
        return Centres(radii, azimuths, np.repeat(sky_fractions, azimuths.size))


def lay_lattices(templates: SeenTemplates, strong: StrongSources) -> list[Lattice]:
    """Those of every strong source, the finest first."""
    lattices: list[Lattice] = []
    for fit, significance in zip(strong.fits, strong.significances, strict=True):
        lattices += _nested(templates, fit.place, significance)
    return sorted(lattices, key=lambda lattice: lattice.reach / lattice.steps)


def _nested(templates: SeenTemplates, centre: Place, significance: float) -> Iterator[Lattice]:
    """One within another, until the last resolves the peak."""
    metric = templates.metric(centre.size_deg)
    reach = WIDEST_REACH
    while True:
        reach_sigmas = reach * significance
        steps = int(np.clip(np.ceil(reach_sigmas), FEWEST_STEPS, MOST_STEPS))
        yield Lattice(
            centre,
            reach,
            radius=min(reach / metric.per_radian, np.pi),
            ln_size_reach=reach / max(metric.per_ln_size, 1.0),
            steps=steps,
        )
        if reach_sigmas <= WIDEST_STEP * steps:
            return
        reach /= SHRINK


def _taper(distance: Real) -> Real:
    """From 1 at FLAT_FRACTION to 0 at 1."""
    return np.sin(np.pi / 2 * np.clip((1 - distance) / (1 - FLAT_FRACTION), 0, 1)) ** 2


def _gauss(low: float, high: float, count: int) -> tuple[Real, Real]:
    """The points and weights of Gauss–Legendre quadrature."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return low + (high - low) * (points + 1) / 2, weights * (high - low) / 2
