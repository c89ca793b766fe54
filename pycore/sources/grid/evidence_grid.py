"""The evidence for one source at every centre and size (after Osborne, Senatore and Smith 2013).

The integrand is a field of peaks, each about 1/ν wide in the distance between unit templates, where ν is its
significance. Nodes are evenly spaced in that distance, so their plain sum converges exponentially.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import healpy
import numpy as np
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid
from scipy.special import logsumexp

from pycore.arrays import Complex, Indices, Real, Single
from pycore.errors import InputError
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_maps
from pycore.sky.geometry import pixel_directions
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.grid.filters import Filters, unit_windows
from pycore.sources.grid.ratio_table import RatioTable
from pycore.sources.grid.shares import ShareMaps, simulate_shares
from pycore.sources.model.models import SourceModel

GRID_LMAX = 384
# Nodes lie two standard deviations apart for a peak of this significance, whose sum then errs by about 2%.
RESOLVED_SIGNIFICANCE = 4.0
NSIDES = np.array([16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256])
TRIAL_SIZES, WIDEST_LN_STEP = 400, 0.15
SHARE_RATIO, SHARE_STEP_DEG = 1.2, 2.5
NODES_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class Layer:
    """The nodes of one size."""

    nside: int
    prior_mass: float
    cell_volume: float
    """Of one node, in the distance between unit templates, cubed."""
    unit_root: float
    """√F at unit amplitude, with no mask and typical noise, and with any noise floor allowed for."""
    inverse_roots: Single
    """1/√(share of F), for each pixel."""
    mask_gains: Single
    """For each pixel, as in `ShareMaps`."""
    rows: NDArray[np.uint16]

    def roots(self, pixels: Indices) -> Real:
        """√F at unit amplitude, with any noise floor allowed for."""
        return self.unit_root * self.mask_gains[pixels].astype(float) / self.inverse_roots[pixels]


class Slice(NamedTuple):
    """A sky on one layer. The nodes' parts of the Bayes factor are exp(ln_factor) × ratios."""

    number: int
    significance: Real
    ratios: NDArray[np.floating]
    ln_factor: float

    def ln_sum(self) -> float:
        with np.errstate(divide="ignore"):
            return self.ln_factor + float(np.log(self.ratios.sum(dtype=float)))


@dataclass(frozen=True, eq=False)
class EvidenceGrid(Filters):
    """All that does not depend on the sky."""

    size_edges_deg: Real
    layers: Sequence[Layer]
    shares: ShareMaps
    table: RatioTable

    def slices(self, filtered: Complex) -> Iterator[Slice]:
        """`filtered` is from InverseCovariance.filter."""
        for number, q in self.convolved(filtered, self.gains[:, None] * self.windows):
            layer = self.layers[number]
            q *= layer.inverse_roots
            if self.shares.gain_maps:
                q *= layer.mask_gains
            ratios, ln_factor = self.table.ratios(q, layer.rows)
            with np.errstate(divide="ignore"):
                ln_node_mass = float(np.log(layer.prior_mass / q.size))
            yield Slice(number, q, ratios, ln_factor + ln_node_mass)

    def convolved(self, filtered: Complex, windows: Real) -> Iterator[tuple[int, Real]]:
        """Each layer's number, and q on its nodes for its row of the windows. The order is always the same."""
        alm, nsides = (
            harmonics.truncate(filtered, self.lmax),
            np.array([layer.nside for layer in self.layers]),
        )
        for nside in np.unique(nsides):
            numbers = np.flatnonzero(nsides == nside)
            for part in np.array_split(numbers, -(-numbers.size * 12 * nside**2 // NODES_AT_ONCE)):
                yield from zip(
                    part.tolist(), convolve_to_maps(alm, windows[part], int(nside)), strict=True
                )

    def ln_bayes_factor(self, filtered: Complex) -> float:
        """Of one source anywhere over none."""
        return float(logsumexp([each.ln_sum() for each in self.slices(filtered)]))


def require_one_profile(models: Sequence[SourceModel], asker: str) -> None:
    for model in models:
        if model.edge_profile is not None:
            raise InputError(
                f"{asker} cannot take the {model.name}'s edge: a step's peaks are too narrow for its grid"
            )


def build_grids(
    inverse: InverseCovariance, models: Sequence[SourceModel], *, skies: int, seed: int
) -> list[EvidenceGrid]:
    """Under MPI every rank calls it."""
    shares = measure_shares(inverse, models, skies=skies, seed=seed)
    return [lay_out(inverse.instrument, *each) for each in zip(models, shares, strict=True)]


def measure_shares(
    inverse: InverseCovariance, models: Sequence[SourceModel], *, skies: int, seed: int
) -> list[ShareMaps]:
    """For the grids and the filters alike. Under MPI every rank calls it."""
    lmax = min(inverse.instrument.lmax, GRID_LMAX)
    return simulate_shares(
        inverse, models, [_share_sizes(m) for m in models], lmax, skies=skies, seed=seed
    )


def aliasing_error(squares: Real) -> Real:
    """The rms error of the grid's sum over a Gaussian peak of this significance squared, in three dimensions."""
    return np.sqrt(6) * np.exp(-(np.pi**2) / 2 * RESOLVED_SIGNIFICANCE**2 / np.maximum(squares, 1))


def lay_out(
    observation: Observation,
    model: SourceModel,
    shares: ShareMaps,
    resolved_significance: float = RESOLVED_SIGNIFICANCE,
) -> EvidenceGrid:
    lmax = min(observation.lmax, GRID_LMAX)
    ell, trial = np.arange(lmax + 1), np.geomspace(*model.size_range_deg, TRIAL_SIZES)
    weights = harmonics.mode_density(lmax) * observation.isotropic_weights()[: lmax + 1]
    windows, roots = unit_windows(observation, model, trial, lmax)
    distances = np.sqrt(np.diff(windows, axis=0) ** 2 @ weights)
    # Where the prior keeps a source faint, its peaks are wider.
    spacings = 2 / np.sqrt(
        resolved_significance * np.minimum(model.amplitude_range[1] * roots, resolved_significance)
    )
    steps = np.append(
        0, np.cumsum(np.hypot(distances / spacings[1:], np.diff(np.log(trial)) / WIDEST_LN_STEP))
    )
    marks = np.interp(np.linspace(0, steps[-1], 2 * int(np.ceil(steps[-1])) + 1), steps, trial)
    edges, sizes = marks[::2], marks[1::2]

    prior = cumulative_trapezoid(np.exp(model.ln_size_density(trial)), trial, initial=0)
    masses = np.diff(np.interp(edges, trial, prior)) / prior[-1]
    depths = np.diff(np.interp(edges, trial, np.append(0, np.cumsum(distances))))
    windows, roots = unit_windows(observation, model, sizes, lmax)
    distance_per_radian = np.sqrt(windows**2 @ (weights * ell * (ell + 1) / 2))
    wanted = healpy.nside2resol(1) * distance_per_radian / np.interp(sizes, trial, spacings)
    nsides = NSIDES[np.minimum(np.searchsorted(NSIDES, wanted), NSIDES.size - 1)]
    volumes = depths * (distance_per_radian * healpy.nside2resol(1) / nsides) ** 2

    table, layers = RatioTable(model, roots.max() * np.sqrt(shares.ceilings.max())), {}
    for nside in np.unique(nsides).tolist():
        numbers = np.flatnonzero(nsides == nside)
        centres = pixel_directions(nside, np.arange(12 * nside**2))
        found, gains = (
            shares.at(sizes[numbers], centres),
            shares.mask_gains(sizes[numbers], centres),
        )
        for n, root, gain in zip(numbers, np.sqrt(found), gains, strict=True):
            rows = table.rows(roots[n] * root * gain)
            layers[n] = Layer(nside, masses[n], volumes[n], roots[n], 1 / root, gain, rows)
    return EvidenceGrid(
        model,
        observation,
        sizes,
        windows,
        edges,
        [layers[n] for n in sorted(layers)],
        shares,
        table,
    )


def _share_sizes(model: SourceModel) -> Real:
    """A sharp rim feels the mask's edge to within a few degrees, however large the source is."""
    smallest, largest = model.size_range_deg
    sizes = [float(smallest)]
    while sizes[-1] < largest:
        widest = SHARE_STEP_DEG if model.footprint_deg(sizes[-1]) < 1.1 * sizes[-1] else np.inf
        sizes.append(min(sizes[-1] * SHARE_RATIO, sizes[-1] + widest, largest))
    # The filters may reach past the prior.
    return np.union1d(sizes, [size for size in model.thresholds if not smallest <= size <= largest])
